#include "base/budget.h"

#include <stdatomic.h>
#include <stdint.h>

static atomic_size_t used_bytes;
static td_budget_keeper the_keeper;

void td_budget_set_keeper(td_budget_keeper keeper) { the_keeper = keeper; }

td_status td_budget_charge(size_t bytes, size_t whole_bytes) {
  if (the_keeper.charge && whole_bytes >= TD_ALWAYS_GRANTED_BYTES)
    return the_keeper.charge(the_keeper.context, bytes);
  used_bytes += bytes;
  return TD_OK;
}

bool td_budget_count(size_t bytes, size_t limit) {
  size_t used = used_bytes;
  do {
    if (bytes > limit || used > limit - bytes) return false;
  } while (!atomic_compare_exchange_weak(&used_bytes, &used, used + bytes));
  return true;
}

void td_budget_refund(size_t bytes) { used_bytes -= bytes; }

size_t td_budget_used(void) { return used_bytes; }
