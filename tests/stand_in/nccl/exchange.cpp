/* A transfer goes in rounds. In each, every rank posts a piece of its input, and then collects from all mailboxes. */
#include "exchange.h"

#include <atomic>
#include <cstring>
#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include "common.h"

namespace stand_in
{

/* A new file is all zeros, which is the right start. */
struct Exchange::Mailbox {
    std::atomic<int> card_plus_one;
    std::atomic<uint64_t> posted, collected; /* Rounds. */
    Shape shape;
    alignas(double) char piece[1 << 20];
};

const char *name_of(Collective collective)
{
    static const char *const names[] = {"ncclReduceScatter", "ncclAllGather", "ncclBroadcast"};
    return names[(int)collective];
}

size_t element_size(Collective collective)
{
    return collective == Collective::reduce_scatter ? sizeof(double) : sizeof(float);
}

Exchange::Exchange(const char *file_name, int rank_count, int own_rank, int card)
    : name(file_name), ranks(rank_count), rank(own_rank)
{
    const size_t size = ranks * sizeof(Mailbox);
    const int file = shm_open(file_name, O_RDWR | O_CREAT, 0600);
    if (file < 0)
        return;
    void *memory = MAP_FAILED;
    if (!ftruncate(file, (off_t)size))
        memory = mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
    close(file);
    if (memory == MAP_FAILED)
        return;
    mailboxes = static_cast<Mailbox *>(memory);
    if (mailboxes[rank].card_plus_one.exchange(card + 1))
        misuse("two callers of ncclCommInitRankConfig claim rank %d", rank);
}

Exchange::~Exchange()
{
    shm_unlink(name.c_str());
    if (mailboxes)
        munmap(mailboxes, ranks * sizeof(Mailbox));
}

Exchange::Meeting Exchange::meet()
{
    if (!mailboxes)
        return Meeting::failed;
    std::vector<int> cards(ranks);
    for (int peer = 0; peer < ranks; peer++)
        if (!(cards[peer] = mailboxes[peer].card_plus_one))
            return Meeting::waiting;
    /* All have it mapped, and from now on a killed process leaves nothing behind. */
    shm_unlink(name.c_str());
    std::sort(cards.begin(), cards.end());
    return std::adjacent_find(cards.begin(), cards.end()) == cards.end() ? Meeting::complete : Meeting::shared_card;
}

void Exchange::post(const Transfer &transfer, size_t count)
{
    const Shape &shape = mailboxes[rank].shape = transfer.shape;
    if (!count || (shape.collective == Collective::broadcast && rank != shape.root))
        return;
    const size_t size = element_size(shape.collective);
    for (int part = 0; part < (shape.collective == Collective::reduce_scatter ? ranks : 1); part++)
        memcpy(mailboxes[rank].piece + part * count * size,
               transfer.from + (part * shape.count + transfer.moved) * size, count * size);
}

void Exchange::collect(const Transfer &transfer, size_t count)
{
    const Shape &shape = transfer.shape;
    const size_t size = element_size(shape.collective), bytes = count * size;
    /* Each rank starts with itself, as in a ring, so that a sum which depends on its order shows. */
    for (int turn = 0; turn < ranks; turn++) {
        const int peer = (rank + turn) % ranks;
        const Mailbox &box = mailboxes[peer];
        if (box.shape.collective != shape.collective || box.shape.count != shape.count || box.shape.root != shape.root)
            misuse("ranks disagree: %d issued %s of %zu (root %d), but %d issued %s of %zu (root %d)", rank,
                   name_of(shape.collective), shape.count, shape.root, peer, name_of(box.shape.collective),
                   box.shape.count, box.shape.root);
        if (!count)
            continue;
        char *to = transfer.to + transfer.moved * size;
        if (shape.collective == Collective::reduce_scatter) {
            auto *sums = reinterpret_cast<double *>(to);
            const auto *terms = reinterpret_cast<const double *>(box.piece + rank * bytes);
            for (size_t i = 0; i < count; i++)
                sums[i] = turn ? sums[i] + terms[i] : terms[i];
        } else if (shape.collective == Collective::all_gather) {
            memcpy(to + peer * shape.count * size, box.piece, bytes);
        } else if (peer == shape.root) {
            memcpy(to, box.piece, bytes);
        }
    }
}

bool Exchange::advance(Transfer &transfer)
{
    Mailbox &own = mailboxes[rank], *end = mailboxes + ranks;
    const size_t most = sizeof own.piece / sizeof(double) / ranks;
    do {
        const size_t count = std::min(most, transfer.shape.count - transfer.moved);
        const uint64_t round = own.collected + 1;
        if (own.posted < round) {
            if (std::any_of(mailboxes, end, [&](const Mailbox &box) { return box.collected + 1 < round; }))
                return false;
            post(transfer, count);
            own.posted = round;
        }
        if (std::any_of(mailboxes, end, [&](const Mailbox &box) { return box.posted < round; }))
            return false;
        collect(transfer, count);
        own.collected = round;
        transfer.moved += count;
    } while (transfer.moved < transfer.shape.count);
    return true;
}

bool Exchange::is_awaited() const
{
    const Mailbox &own = mailboxes[rank];
    return std::any_of(mailboxes, mailboxes + ranks,
                       [&](const Mailbox &box) { return &box != &own && box.posted > own.collected; });
}

} // namespace stand_in
