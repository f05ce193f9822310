/* A module, so that only those who use a SentencePiece model need that library and C++'s. */
#include <sentencepiece_processor.h>

#include <algorithm>
#include <cmath>
#include <cstdlib>
#include <cstring>
#include <memory>

#include "lockstep/status.h"
#include "recipes/t5/tokens/pieces.h"

namespace
{

constexpr std::string_view space_mark = "\u2581";
constexpr double unknown_penalty = 10;

struct Model : sentencepiece::SentencePieceProcessor {
    size_t longest = 0;
    double unknown_score = 0;
};

struct Piece {
    size_t start, end;
    int id;
};

const Model &model_at(const void *model)
{
    return *static_cast<const Model *>(model);
}

/* This version of the library shows its normalised text only through the pieces. */
std::string normalised(const Model &model, std::string_view text)
{
    std::string whole;
    for (const std::string &piece : model.EncodeAsPieces(text))
        if (model.IsByte(model.PieceToId(piece)))
            whole += static_cast<char>(strtol(piece.c_str() + 1, nullptr, 16));
        else
            whole += piece;
    return whole;
}

size_t next_character(std::string_view text, size_t at)
{
    while (++at < text.size() && (text[at] & 0xC0) == 0x80)
        continue;
    return at;
}

/* The pieces with the best total score. The library sums in float, so rounding chooses between "44" "4" and "4" "44".
 * Here, as in transformers, sums are exact and a tie goes to the longer last piece. */
std::vector<Piece> best_pieces(const Model &model, std::string_view text)
{
    std::vector<double> totals(text.size() + 1, -HUGE_VAL);
    std::vector<Piece> last(text.size() + 1);
    totals[0] = 0;
    for (size_t start = 0; start < text.size(); start = next_character(text, start)) {
        const size_t first_end = next_character(text, start), limit = std::min(text.size(), start + model.longest);
        for (size_t end = first_end; end <= limit; end = next_character(text, end)) {
            const int id = model.PieceToId(text.substr(start, end - start));
            const bool known = id != model.unk_id();
            if (!known && end != first_end)
                continue;
            const double total = totals[start] + (known ? model.GetScore(id) : model.unknown_score);
            if (total > totals[end]) {
                totals[end] = total;
                last[end] = {start, end, id};
            }
        }
    }
    std::vector<Piece> pieces;
    for (size_t end = text.size(); end > 0; end = last[end].start)
        if (last[end].id == model.unk_id() && !pieces.empty() && pieces.back().id == model.unk_id())
            pieces.back().start = last[end].start;
        else
            pieces.push_back(last[end]);
    std::reverse(pieces.begin(), pieces.end());
    return pieces;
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
        if (!model->Load(path).ok())
            return nullptr;
        for (int id = 0; id < model->GetPieceSize(); id++) {
            model->longest = std::max(model->longest, model->IdToPiece(id).size());
            model->unknown_score = std::min(model->unknown_score, model->GetScore(id) - unknown_penalty);
        }
        return model.release();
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
        const std::vector<Piece> pieces = best_pieces(model_at(model), normalised(model_at(model), {text, size}));
        auto *ids = static_cast<int32_t *>(calloc(pieces.size() + 1, sizeof(int32_t)));
        if (ids)
            *count = std::transform(pieces.begin(), pieces.end(), ids, [](Piece piece) { return piece.id; }) - ids;
        return ids;
    });
}

char *decode(const void *model, const int32_t *ids, int64_t count)
{
    return or_null([&] { return strdup(model_at(model).DecodeIds({ids, ids + count}).c_str()); });
}

char *spell(const void *model, const char *text, size_t size, int64_t *count)
{
    return or_null([&] {
        std::string whole = normalised(model_at(model), {text, size});
        const std::vector<Piece> pieces = best_pieces(model_at(model), whole);
        const size_t taken = std::min(pieces.size(), static_cast<size_t>(*count));
        *count -= static_cast<int64_t>(taken);
        whole.resize(taken ? pieces[taken - 1].end : 0);
        for (size_t at = 0; (at = whole.find(space_mark, at)) != std::string::npos;)
            whole.replace(at, space_mark.size(), at ? " " : "");
        return strdup(whole.c_str());
    });
}

} // namespace

LS_API const t5_pieces_calls *t5_pieces(void)
{
    static const t5_pieces_calls calls = {open_model, close_model, count_pieces, id_of, encode, decode, spell};
    return &calls;
}
