/* The flags of Hugging Face's Trainer, old and new, of its example scripts and of PyTorch's launcher. Those that only
 * rename one of ours are in table.c. base/upstream.h tells the sorts of row apart. */
#include "recipes/t5/settings/parts.h"

// clang-format off
#define TAKEN(name, type, ...) {name, type, LS_UPSTREAM, .help = "translated", __VA_ARGS__}
#define ONLY(name, values, reason) {name, LS_STRUCTURE, LS_UPSTREAM, .choices = "null||" values, .help = (reason)}
#define OFF(name, reason) {name, LS_SWITCH, LS_UPSTREAM, .choices = "false", .help = (reason)}
#define IDLE(name) {name, LS_TEXT, LS_UPSTREAM}
#define IDLE_LIST(name) {name, LS_WORDS, LS_UPSTREAM}
#define IDLE_SWITCH(name) {name, LS_SWITCH, LS_UPSTREAM}
#define USUALLY_ON(name) IDLE_SWITCH(name), IDLE_SWITCH("no-" name)

#define FLOAT32 "all arithmetic is float32, so that every placement gives the same bytes; leave it out"
#define WHOLE_MODEL "each GPU holds the whole model and optimiser; leave it out, and --optim adafactor saves memory"
#define SHUFFLED "batches are drawn at random, and need no sorting since nothing is padded; leave it out"
#define FROM_MODEL "the configuration and the tokenizer are those in --model"
#define ONE_COMMAND "run one command for all machines, as in `mpirun -n 2 lockstep train t5 ...`"

const ls_setting t5_trainer_flags[] = {
    TAKEN("nnodes", LS_INTEGER, .fallback = "1", .min = 1, .max = 1 << 10),
    TAKEN("nproc-per-node", LS_INTEGER, .fallback = "1", .min = 1, .max = 1 << 10),
    TAKEN("per-device-train-batch-size", LS_INTEGER, .fallback = "8", .min = 1, .max = 1 << 20, .aliases = "per-gpu-train-batch-size"),
    TAKEN("gradient-accumulation-steps", LS_INTEGER, .fallback = "1", .min = 1, .max = 1 << 20),
    TAKEN("max-steps", LS_INTEGER, .min = -T5_NEVER, .max = T5_NEVER),
    TAKEN("data-seed", LS_INTEGER, .min = 0, .max = 0x1p53),
    TAKEN("use-cpu", LS_SWITCH, .aliases = "no-cuda"),
    TAKEN("gradient-checkpointing", LS_SWITCH, .aliases = "activation-checkpointing"),

    TAKEN("adafactor", LS_SWITCH),
    TAKEN("optim", LS_TEXT),
    TAKEN("lr-scheduler-type", LS_TEXT),
    TAKEN("lr-scheduler-kwargs", LS_STRUCTURE),
    TAKEN("warmup-steps", LS_REAL, .min = 0, .max = T5_NEVER),

    TAKEN("do-train", LS_SWITCH), TAKEN("do-eval", LS_SWITCH), TAKEN("do-predict", LS_SWITCH),
    TAKEN("logging-strategy", LS_CHOICE, .choices = "no|steps|epoch"),
    TAKEN("eval-strategy", LS_CHOICE, .choices = "no|steps|epoch", .aliases = "evaluation-strategy"),
    TAKEN("save-strategy", LS_CHOICE, .choices = "no|steps|epoch|best"),
    TAKEN("logging-steps", LS_REAL, .fallback = "500", .min = 0, .max = T5_NEVER),
    TAKEN("eval-steps", LS_REAL, .min = 0, .max = T5_NEVER),
    TAKEN("save-steps", LS_REAL, .fallback = "500", .min = 0, .max = T5_NEVER),
    TAKEN("save-total-limit", LS_INTEGER, .min = -T5_NEVER, .max = T5_NEVER),
    TAKEN("load-best-model-at-end", LS_SWITCH),
    TAKEN("metric-for-best-model", LS_TEXT),
    TAKEN("greater-is-better", LS_SWITCH),
    TAKEN("overwrite-output-dir", LS_SWITCH),
    TAKEN("resume-from-checkpoint", LS_TEXT),

    OFF("fp16", FLOAT32), OFF("bf16", FLOAT32), OFF("tf32", FLOAT32), OFF("fp16-full-eval", FLOAT32), OFF("bf16-full-eval", FLOAT32),
    ONLY("deepspeed", "false", WHOLE_MODEL), ONLY("fsdp", "false", WHOLE_MODEL), ONLY("fsdp-config", "{}", WHOLE_MODEL),
    ONLY("sharded-ddp", "false", WHOLE_MODEL), ONLY("parallelism-config", "{}", WHOLE_MODEL),
    ONLY("accelerator-config", "{}", "Accelerate is not used, and its split_batches would change the global batch; leave it out"),
    ONLY("tpu-num-cores", "0", "only CPUs and NVIDIA's GPUs are used"),
    ONLY("node-rank", "0", ONE_COMMAND), ONLY("local-rank", "-1|0", ONE_COMMAND),
    OFF("auto-find-batch-size", "the batch never changes; one that does not fit is taken in parts, with the same result"),
    OFF("group-by-length", SHUFFLED), OFF("sortish-sampler", SHUFFLED), ONLY("train-sampling-strategy", "random", SHUFFLED),
    OFF("ignore-data-skip", "a resume always goes on from the very next batch, and takes no time to find it"),
    ONLY("label-smoothing-factor", "0|0.0", "the loss is the plain cross-entropy"),
    ONLY("neftune-noise-alpha", "0|0.0", "no noise is added to the embeddings"),
    ONLY("optim-args", "{}", "the optimisers take --adam_beta1, --adam_beta2, --adam_epsilon and --weight_decay"),
    ONLY("optim-target-modules", "[]", "one optimiser steps every weight"),
    ONLY("eval-delay", "0|0.0", "validation starts with the first --eval_steps"),
    OFF("eval-on-start", "run the command once with --score-only for the scores before training"),
    OFF("prediction-loss-only", "--predict_with_generate false gives the loss alone"),
    OFF("save-only-model", "a checkpoint can always be resumed; model.safetensors has the weights alone"),
    OFF("push-to-hub", "nothing is uploaded; the run's folder loads with from_pretrained, whose model has push_to_hub"),
    ONLY("generation-config", "{}", "search takes --generation_num_beams, --generation_max_length and --length-penalty"),
    ONLY("past-index", "-1", "T5 carries nothing from one batch to the next"),
    ONLY("config-name", "", FROM_MODEL), ONLY("tokenizer-name", "", FROM_MODEL),
    ONLY("cache-dir", "", "set HF_HUB_CACHE to it instead"),
    ONLY("model-revision", "main", "download that revision, and give its folder as --model"),
    ONLY("dataset-name", "", "save it as JSON Lines, CSV or TSV, for --train_file, --validation_file and --test_file"),
    ONLY("source-prefix", "", "put it before each input in the data"),
    ONLY("load-weights-from", "", "--model takes a Hugging Face folder or a run"),
    {"ignore-pad-token-for-loss", LS_SWITCH, LS_UPSTREAM, .choices = "true", .help = "nothing is padded, so padding cannot count"},

    /* Processes and their exchanges. */
    IDLE("master-port"), IDLE("master-addr"), IDLE_SWITCH("use-env"), IDLE_SWITCH("standalone"), IDLE("rdzv-backend"),
    IDLE("rdzv-endpoint"), IDLE("rdzv-id"), IDLE_SWITCH("ddp-find-unused-parameters"),
    IDLE("ddp-bucket-cap-mb"), IDLE_SWITCH("ddp-broadcast-buffers"), IDLE_SWITCH("ddp-static-graph"), IDLE("ddp-backend"),
    IDLE("ddp-timeout"), USUALLY_ON("average-tokens-across-devices"), IDLE_SWITCH("full-determinism"), IDLE("mp-parameters"),
    /* Speed and memory. */
    IDLE("gradient-checkpointing-kwargs"), IDLE("activation-checkpointing-kwargs"),
    IDLE_SWITCH("torch-compile"), IDLE("torch-compile-backend"),
    IDLE("torch-compile-mode"), IDLE_SWITCH("use-liger-kernel"), IDLE("liger-kernel-config"), IDLE_SWITCH("use-cache"),
    IDLE("torch-empty-cache-steps"), IDLE("fp16-opt-level"), IDLE("fp16-backend"), IDLE("half-precision-backend"),
    /* Loaders and evaluation's batches. */
    IDLE("dataloader-num-workers"), USUALLY_ON("dataloader-pin-memory"), IDLE_SWITCH("dataloader-persistent-workers"),
    IDLE("dataloader-prefetch-factor"), IDLE("dataloader-multiprocessing-context"), USUALLY_ON("dataloader-in-order"),
    USUALLY_ON("remove-unused-columns"), IDLE_LIST("label-names"), IDLE("length-column-name"), IDLE_SWITCH("overwrite-cache"),
    IDLE("preprocessing-num-workers"), IDLE_SWITCH("pad-to-max-length"), IDLE("per-device-eval-batch-size"),
    IDLE("per-gpu-eval-batch-size"), IDLE("eval-accumulation-steps"), USUALLY_ON("eval-do-concat-batches"),
    IDLE_SWITCH("eval-use-gather-object"), IDLE_LIST("include-for-metrics"), IDLE_SWITCH("include-inputs-for-metrics"),
    IDLE_SWITCH("batch-eval-metrics"),
    /* Logs and checkpoints. */
    USUALLY_ON("log-on-each-node"), USUALLY_ON("logging-nan-inf-filter"), IDLE("include-num-input-tokens-seen"), IDLE("log-level"),
    IDLE("log-level-replica"), IDLE_SWITCH("disable-tqdm"), IDLE("debug"), USUALLY_ON("skip-memory-metrics"),
    IDLE_SWITCH("tpu-metrics-debug"), IDLE_SWITCH("save-on-each-node"), IDLE_SWITCH("save-safetensors"),
    IDLE_SWITCH("enable-jit-checkpoint"), IDLE_SWITCH("restore-callback-states-from-checkpoint"),
    /* These serve what is refused above, or trackers that --report_to refuses. */
    IDLE("hub-token"), IDLE_SWITCH("hub-private-repo"), IDLE("hub-model-id"), IDLE("hub-strategy"), IDLE_SWITCH("hub-always-push"),
    IDLE("hub-revision"), IDLE("push-to-hub-model-id"), IDLE("push-to-hub-organization"), IDLE("push-to-hub-token"),
    IDLE("project"), IDLE("trackio-space-id"), IDLE("trackio-bucket-id"), IDLE("trackio-static-space-id"),
    {0},
};
// clang-format on
