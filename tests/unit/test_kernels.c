/* The op suite: every kernel of every table against its definition, byte for byte. */
#include "cases/adafactor.h"
#include "cases/attention.h"
#include "cases/columns.h"
#include "cases/decode.h"
#include "cases/elementwise.h"
#include "cases/gradients.h"
#include "cases/labels.h"
#include "cases/patches.h"
#include "cases/products.h"
#include "cases/ranking.h"
#include "cases/rows.h"
#include "cases/term.h"
#include "cases/tiled.h"

int main(int argc, char **argv)
{
    if (getenv("ONLY"))
        cmocka_set_test_filter(getenv("ONLY"));
    only_cards = argc > 1 && strcmp(argv[1], "--only-cards") == 0;
    const struct CMUnitTest tests[] = {cmocka_unit_test(matmul_at_the_edges_of_tiles),
                                       cmocka_unit_test(matmul_adds_segments_in_order),
                                       cmocka_unit_test(matmul_over_blocks_and_threads),
                                       cmocka_unit_test(matmul_over_large_tiles),
                                       cmocka_unit_test(matmul_keeps_subnormals_and_the_sign_of_zero),
                                       cmocka_unit_test(mix_is_one_chain),
                                       cmocka_unit_test(weight_gradient_rounds_each_grain),
                                       cmocka_unit_test(weight_gradient_over_several_blocks),
                                       cmocka_unit_test(patches_unfold_and_fold),
                                       cmocka_unit_test(filters_pack_and_multiply),
                                       cmocka_unit_test(patch_gradient_adds_chains_in_order),
                                       cmocka_unit_test(filters_are_tallied_in_the_order_of_the_weights),
                                       cmocka_unit_test(row_gradient_rounds_each_grain),
                                       cmocka_unit_test(row_gradient_with_factors_and_sources),
                                       cmocka_unit_test(row_gradient_with_ids_of_several_digits),
                                       cmocka_unit_test(row_gradient_over_many_stripes),
                                       cmocka_unit_test(sums_notice_terms_that_are_not_finite),
                                       cmocka_unit_test(terms_round_rightly_over_the_whole_range),
                                       cmocka_unit_test(groups_past_the_limits_of_a_launch),
                                       cmocka_unit_test(settle_rounds_and_clears),
                                       cmocka_unit_test(clear_copy_and_transpose),
                                       cmocka_unit_test(combine_rounds_once),
                                       cmocka_unit_test(multiply_by_a_matrix_or_a_column),
                                       cmocka_unit_test(activations_and_their_slopes),
                                       cmocka_unit_test(dropout_draws_from_philox),
                                       cmocka_unit_test(lstm_cells),
                                       cmocka_unit_test(update_flushes_and_digests),
                                       cmocka_unit_test(fold_and_spread),
                                       cmocka_unit_test(softmax_loss_with_ties_and_zeros),
                                       cmocka_unit_test(squares_add_by_lanes),
                                       cmocka_unit_test(dot_adds_by_lanes),
                                       cmocka_unit_test(log_sum_exp_of_groups),
                                       cmocka_unit_test(views_are_contrasted),
                                       cmocka_unit_test(layer_norm_both_ways),
                                       cmocka_unit_test(batch_norm_both_ways),
                                       cmocka_unit_test(track_moves_statistics_and_counts),
                                       cmocka_unit_test(max_pool_takes_the_first_of_a_tie),
                                       cmocka_unit_test(attention_over_ragged_samples),
                                       cmocka_unit_test(attention_with_a_mask_or_other_values),
                                       cmocka_unit_test(attention_at_its_limits),
                                       cmocka_unit_test(labels_are_counted_at_each_threshold),
                                       cmocka_unit_test(top_k_over_blocks_with_ties_and_lists),
                                       cmocka_unit_test(ranking_metrics_count_each_relevant_id_once),
                                       TILED_TESTS DECODE_TESTS ADAFACTOR_TESTS TERM_TESTS};
    return cmocka_run_group_tests(tests, open_suite, close_suite);
}
