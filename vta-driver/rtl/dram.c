#include "vta-driver/rtl/dram.h"

#include <inttypes.h>
#include <string.h>

#include "base/checked.h"
#include "vta-driver/simulator/datapath.h"

enum { BUS_BYTES = 8, QUARTERS = 4 };

static size_t slot(uint64_t number) { return number % TD_VTA_OPEN_BURSTS; }

static bool has_room(const td_vta_channel *self) {
  return self->accepted - self->ended < TD_VTA_OPEN_BURSTS;
}

static bool can_move(const td_vta_channel *self, int64_t cycle) {
  return self->moved < self->accepted && self->free_at / QUARTERS <= cycle;
}

void td_vta_dram_drive(const td_vta_dram_port *self, td_vta_pins *pins) {
  const td_vta_channel *reads = &self->reads, *writes = &self->writes;
  const td_vta_burst *read = &reads->bursts[slot(reads->moved)];
  pins->arready = has_room(reads);
  pins->rvalid = can_move(reads, self->cycle) && read->due <= self->cycle;
  if (pins->rvalid) {
    pins->rid = read->id;
    pins->rdata = 0;
    memcpy(&pins->rdata, read->data, (size_t)read->beat_bytes);
    pins->rdata <<= read->address % BUS_BYTES * 8;
  }
  pins->awready = has_room(writes);
  pins->wready = can_move(writes, self->cycle);
  pins->bvalid =
      writes->ended < writes->moved && writes->bursts[slot(writes->ended)].due <= self->cycle;
}

static td_status accept(td_vta_channel *self, const td_vta_dram *dram, td_vta_burst burst) {
  int bytes = burst.beats_left * burst.beat_bytes;
  if (!dram || !(burst.data = td_vta_find_in_dram(dram, burst.address, (uint64_t)bytes)))
    return td_fail(TD_INVALID, "the %d bytes at 0x%" PRIx64 " are not in one buffer", bytes,
                   burst.address);
  if (burst.beat_bytes > BUS_BYTES || burst.address % (uint64_t)burst.beat_bytes ||
      burst.address % 4096 + (uint64_t)bytes > 4096)
    return td_fail(TD_INVALID, "AXI allows no burst of %d beats of %d bytes at 0x%" PRIx64,
                   burst.beats_left, burst.beat_bytes, burst.address);
  self->bursts[slot(self->accepted++)] = burst;
  return TD_OK;
}

// Returns whether that was the burst's last beat.
static bool count_beat(td_vta_channel *self, int64_t cycle) {
  td_vta_burst *burst = &self->bursts[slot(self->moved)];
  self->free_at = td_max64(self->free_at, cycle * QUARTERS) +
                  TD_VTA_CYCLES_PER_FOUR_WORDS * burst->beat_bytes / BUS_BYTES;
  burst->data += burst->beat_bytes;
  burst->address += (uint64_t)burst->beat_bytes;
  if (--burst->beats_left) return false;
  self->moved++;
  return true;
}

static td_status write_beat(td_vta_dram_port *self, const td_vta_pins *pins) {
  td_vta_burst *burst = &self->writes.bursts[slot(self->writes.moved)];
  int first_lane = (int)(burst->address % BUS_BYTES);
  for (int i = 0; i < burst->beat_bytes; i++)
    if (pins->wstrb >> (first_lane + i) & 1)
      burst->data[i] = (uint8_t)(pins->wdata >> (first_lane + i) * 8);
  burst->due = self->cycle + TD_VTA_CYCLES_PER_ROW;
  if (count_beat(&self->writes, self->cycle) == pins->wlast) return TD_OK;
  return td_fail(TD_INVALID, "WLAST is wrong before 0x%" PRIx64, burst->address);
}

td_status td_vta_dram_sample(td_vta_dram_port *self, const td_vta_dram *dram,
                             const td_vta_pins *pins) {
  if (pins->rvalid) self->reads.ended += count_beat(&self->reads, self->cycle);
  if (pins->wvalid && pins->wready) TD_TRY(write_beat(self, pins));
  if (pins->bvalid) self->writes.ended++;
  if (pins->arvalid && pins->arready)
    TD_TRY(accept(&self->reads, dram,
                  (td_vta_burst){NULL, pins->araddr, pins->arid, (int)pins->arlen + 1,
                                 1 << pins->arsize, self->cycle + TD_VTA_CYCLES_PER_ROW}));
  if (pins->awvalid && pins->awready)
    TD_TRY(accept(&self->writes, dram,
                  (td_vta_burst){NULL, pins->awaddr, 0, (int)pins->awlen + 1, 1 << pins->awsize}));
  self->cycle++;
  return TD_OK;
}
