/* Moves the bytes of collectives between ranks, through a shared-memory file. Nothing here blocks. */
#pragma once

#include <cstddef>
#include <cstdint>
#include <string>

namespace stand_in
{

enum class Collective { reduce_scatter, all_gather, broadcast };

/* What all ranks must agree on. The count is of elements for each rank. */
struct Shape {
    Collective collective;
    size_t count;
    int root;
};

struct Transfer {
    Shape shape;
    const char *from;
    char *to;
    size_t moved; /* Elements, out of the count. */
};

const char *name_of(Collective collective);
size_t element_size(Collective collective);

class Exchange
{
  public:
    enum class Meeting { failed, waiting, shared_card, complete };

    Exchange(const char *file_name, int rank_count, int own_rank, int card);
    Exchange(const Exchange &) = delete;
    ~Exchange();

    Meeting meet();
    /* Returns whether the transfer has finished. */
    bool advance(Transfer &transfer);
    /* Whether another rank has begun a round that this one has not, or needs this one to end a round. */
    bool is_awaited() const;

  private:
    struct Mailbox;
    void post(const Transfer &transfer, size_t count);
    void collect(const Transfer &transfer, size_t count);

    std::string name;
    int ranks, rank;
    Mailbox *mailboxes = nullptr;
};

} // namespace stand_in
