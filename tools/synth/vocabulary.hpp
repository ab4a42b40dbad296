// A byte-level BPE vocabulary of any size, for synthetic models.
#pragma once

#include <cstdint>

#include "core/gguf/writer.hpp"

namespace apr::synth {

// Ids 0 to 255 are the bytes. Pieces of common words follow, then filler that no text produces, and at the end
// <think>, </think>, <tool_call>, </tool_call>, <|endoftext|>, <|im_start|> and <|im_end|>, which ends generation.
void add_vocabulary(gguf::Writer& writer, uint32_t size);

}  // namespace apr::synth
