/* A module, so that only those who use a SentencePiece model need that library and C++'s. */
#include <sentencepiece_processor.h>

#include <algorithm>
#include <cstdlib>
#include <cstring>
#include <memory>
#include <new>

#include "lockstep/status.h"
#include "recipes/t5/tokens/pieces.h"

namespace
{

using Model = sentencepiece::SentencePieceProcessor;

const Model &model_at(const void *model)
{
    return *static_cast<const Model *>(model);
}

/* No exception may reach C. */
template <typename Work> auto or_null(Work work) -> decltype(work())
{
    try {
        return work();
    } catch (const std::exception &) {
        return nullptr;
    }
}

void *open_model(const char *path)
{
    return or_null([&]() -> void * {
        auto model = std::make_unique<Model>();
        return model->Load(path).ok() ? model.release() : nullptr;
    });
}

void close_model(void *model)
{
    delete static_cast<Model *>(model);
}

int32_t count_pieces(const void *model)
{
    return model_at(model).GetPieceSize();
}

int32_t id_of(const void *model, const char *piece)
{
    const int id = model_at(model).PieceToId(piece);
    return model_at(model).IdToPiece(id) == piece ? id : -1;
}

int32_t *encode(const void *model, const char *text, size_t size, int64_t *count)
{
    return or_null([&] {
        const std::vector<int> ids = model_at(model).EncodeAsIds({text, size});
        auto *out = static_cast<int32_t *>(calloc(ids.size() + 1, sizeof(int32_t)));
        if (out)
            *count = std::copy(ids.begin(), ids.end(), out) - out;
        return out;
    });
}

char *decode(const void *model, const int32_t *ids, int64_t count)
{
    return or_null([&] { return strdup(model_at(model).DecodeIds({ids, ids + count}).c_str()); });
}

char *spell(const void *model, const char *text, size_t size, int64_t *count)
{
    return or_null([&] {
        std::vector<std::string> pieces = model_at(model).EncodeAsPieces({text, size});
        pieces.resize(std::min(pieces.size(), static_cast<size_t>(*count)));
        *count -= static_cast<int64_t>(pieces.size());
        return strdup(model_at(model).DecodePieces(pieces).c_str());
    });
}

} // namespace

LS_API const t5_pieces_calls *t5_pieces(void)
{
    static const t5_pieces_calls calls = {open_model, close_model, count_pieces, id_of, encode, decode, spell};
    return &calls;
}
