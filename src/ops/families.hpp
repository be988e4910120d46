#pragma once

// Each file of operators ends in `void register_FAMILY(OpRegistry&)`, and is named here once.
// clang-format off
#define TINDRA_OP_FAMILIES(X) \
  /* tensor/ */               \
  X(constant)                 \
  X(cast)                     \
  X(concat)                   \
  X(generate)                 \
  X(indexing)                 \
  X(overwrite)                \
  X(pad)                      \
  X(repeat)                   \
  X(reshape)                  \
  X(select)                   \
  X(slice)                    \
  X(transpose)                \
  /* math/ */                 \
  X(activation)               \
  X(along_axis)               \
  X(binary)                   \
  X(determinant)              \
  X(random)                   \
  X(reduce)                   \
  X(unary)                    \
  /* nn/ */                   \
  X(attention)                \
  X(conv)                     \
  X(einsum)                   \
  X(flex_attention)           \
  X(loss)                     \
  X(matmul)                   \
  X(normalization)            \
  X(pool)                     \
  X(recurrent)                \
  X(resize)                   \
  X(sampling)                 \
  X(softmax)                  \
  X(state_space)              \
  /* control/ */              \
  X(containers)               \
  X(control_flow)             \
  X(scan)                     \
  /* special/ */              \
  X(detection)                \
  X(early_images)             \
  X(quantization)             \
  X(regex)                    \
  X(signal)                   \
  X(strings)                  \
  X(tfidf)                    \
  /* ml/ */                   \
  X(encoders)                 \
  X(features)                 \
  X(maps)                     \
  X(trees)                    \
  X(vector_models)            \
  /* contrib/ */              \
  X(cdist)                    \
  X(murmur_hash)              \
  X(tokenizer)                \
  X(block_quantized)          \
  X(embedding_norm)           \
  X(fused_layers)             \
  X(group_norms)              \
  X(group_query_attention)    \
  X(multi_head_attention)     \
  X(projected_attention)      \
  X(rotary_embedding)         \
  X(skip_norm)                \
  X(qlinear)                  \
  X(quantized_layers)
// clang-format on

namespace tindra {

class OpRegistry;

#define TINDRA_DECLARE_FAMILY(family) void register_##family(OpRegistry& registry);
TINDRA_OP_FAMILIES(TINDRA_DECLARE_FAMILY)
#undef TINDRA_DECLARE_FAMILY

}  // namespace tindra
