// Computes equal things once.
//   before: exp(x + 1) * exp(x + 1)
//   after:  y * y, where y = exp(x + 1)
#include "compiler/graph/passes/passes.h"
#include "compiler/graph/rewrite.h"

enum { MAX_HASHED_BYTES = 256 };

static bool same_node(const void *a, const void *b) { return td_same_value(a, b); }

static uint64_t hash_of_start(const void *data, size_t size) {
  uint64_t hash = 0;
  for (size_t i = 0; i < size && i < MAX_HASHED_BYTES; i++)
    hash = td_hash_mix(hash, ((const uint8_t *)data)[i] + 1u);
  return hash;
}

// Inputs that vary have been merged already. Constants are compared by content.
static uint64_t hash_of_input(td_value x) {
  if (!x->is_constant) return (uintptr_t)x;
  while (!x->data && x->inputs.count) x = x->inputs.items[0];
  td_tensor literal = td_tensor_of(x);
  return x->data ? hash_of_start(x->data, td_tensor_bytes(&literal)) : 0;
}

// The many users of one tensor may differ in nothing but a constant or an attribute.
static uint64_t hash_of(td_value node) {
  uint64_t hash = td_hash_mix(0, (uintptr_t)node->op), of_attrs = 0; // in any order
  for (size_t i = 0; i < node->inputs.count; i++)
    hash = td_hash_mix(hash, hash_of_input(node->inputs.items[i]));
  for (size_t i = 0; i < node->attrs.count; i++) {
    const td_attr *attr = &node->attrs.items[i];
    if (attr->ints) of_attrs += hash_of_start(attr->ints, attr->count * sizeof *attr->ints);
    if (attr->reals) of_attrs += hash_of_start(attr->reals, attr->count * sizeof *attr->reals);
  }
  return td_hash_mix(hash, of_attrs);
}

static td_value merge(td_rewriter *rewriter, td_value node) {
  td_map *known = rewriter->context;
  uint64_t hash = hash_of(node);
  td_value twin = td_map_get_hashed(known, hash, node, same_node);
  if (twin) return twin;
  td_map_put_hashed(&rewriter->ir.arena, known, hash, node, same_node, node);
  return node;
}

void td_merge_common_subexpressions(td_graph *graph) {
  td_rewrite_graph_with(graph, merge, &(td_map){0});
}
