// How the blocks of the Octopus search share out its work.
//
// A batch is cut into tiles of nonces. Each tile passes three stages, and each stage is one or more
// tasks, which a block does alone. Blocks draw numbered tickets, and a ticket names a task. The
// tickets take turns among the stages, so that some multiprocessors multiply while the others keep
// the memory busy.
//
// A task needs only tasks with earlier tickets. Those have all been drawn, by blocks that are
// running, so no wait can last for ever. A stage runs LAG tiles behind the one before, so waits
// are rare.
#pragma once
#include "config.cuh"  // generated: BLOCK_THREADS, RING_TILES
#include "octopus_product.cuh"
#include "search.cuh"

// A row of the product for each group of 32 nonces.
constexpr u32 TILE_NONCES = BLOCK_ROWS * WARP;
// Tiles take the RING_TILES places of the scratch memory in turn.
constexpr u32 LAG = RING_TILES / 6;

// A task fills a step of one row for each thread.
constexpr u32 POWER_TASKS = (TERMS * STEPS + BLOCK_THREADS - 1) / BLOCK_THREADS;
// A tile's tasks: one for the coefficients, and then these.
constexpr u32 PRODUCT_TASKS = 8;
constexpr u32 MIX_TASKS = 4;
constexpr u32 TILE_TASKS = 1 + PRODUCT_TASKS + MIX_TASKS;
constexpr u32 MIX_NONCES = TILE_NONCES / MIX_TASKS;

enum class Kind : u32 { powers, coefficients, product, mix, nothing, end };

struct Task {
    Kind kind;
    u32 tile;
    u32 part;  // among the tasks of its kind and tile
};

// `Counters`, where `drawn` counts tickets, and the tasks that are finished. All zeroed at first.
struct Progress {
    Counters counters;
    u32 powers;
    u32 in_place[RING_TILES];  // of all the tiles that have had it
};
static_assert(sizeof(Progress) <= COUNTER_BYTES);

// One thread of each block uses this.
struct Schedule {
    const Batch& batch;

    // Tiles start at a whole group, so this many of the first group's nonces are not the batch's.
    __device__ __forceinline__ u32 skipped() const { return batch.first_nonce % WARP; }

    __device__ __forceinline__ u32 tiles() const {
        return (skipped() + batch.size + TILE_NONCES - 1) / TILE_NONCES;
    }

    __device__ __forceinline__ u32 tickets() const { return POWER_TASKS + (tiles() + 2 * LAG) * TILE_TASKS; }

    __device__ __forceinline__ Progress& progress() const { return *(Progress*)batch.counters; }

    __device__ __forceinline__ Task task_of(u32 ticket) const {
        if (ticket >= tickets()) return {Kind::end};
        if (ticket < POWER_TASKS) return {Kind::powers, 0, ticket};

        const u32 turn = (ticket - POWER_TASKS) / TILE_TASKS;
        const u32 place = (ticket - POWER_TASKS) % TILE_TASKS;
        Task task = {Kind::coefficients, turn, 0};
        if (place > PRODUCT_TASKS) {
            task = {Kind::mix, turn - 2 * LAG, place - PRODUCT_TASKS - 1};
        } else if (place > 0) {
            task = {Kind::product, turn - LAG, place - 1};
        }
        // A tile before the first has wrapped round, and so is past the last too.
        return task.tile < tiles() ? task : Task{Kind::nothing};
    }

    // The batch's nonces that are hashed once the tickets before this one are done.
    __device__ __forceinline__ u32 hashed_before(u32 ticket) const {
        constexpr u32 FIRST_MIXING_TURN = POWER_TASKS + 2 * LAG * TILE_TASKS;
        if (ticket < FIRST_MIXING_TURN) return 0;
        const u32 turns = (ticket - FIRST_MIXING_TURN) / TILE_TASKS;
        const u32 place = (ticket - FIRST_MIXING_TURN) % TILE_TASKS;
        const u32 mix_tasks = turns * MIX_TASKS + place - min(place, PRODUCT_TASKS + 1);
        const u32 nonces = mix_tasks * MIX_NONCES;
        return min(batch.size, nonces - min(nonces, skipped()));
    }

    // As `close_if_cancelled` in search.cuh, for tickets.
    __device__ __forceinline__ void close_if_cancelled() const {
        if (!batch.mailbox->cancel) return;
        const u32 drawn = atomicMax(&batch.counters->drawn, tickets());
        if (drawn < tickets()) batch.mailbox->hashed = hashed_before(drawn);
    }

    // The next task, once all that it needs is there.
    __device__ __forceinline__ Task draw() const {
        constexpr u32 TICKETS_PER_CANCEL_CHECK = 16;
        const u32 ticket = atomicAdd(&batch.counters->drawn, 1);
        if (ticket % TICKETS_PER_CANCEL_CHECK == 0) close_if_cancelled();

        const Task task = task_of(ticket);
        const u32& finished = progress().in_place[task.tile % RING_TILES];
        const u32 of_earlier_tiles = task.tile / RING_TILES * TILE_TASKS;
        if (task.kind == Kind::coefficients) wait_until(finished, of_earlier_tiles);
        if (task.kind == Kind::product) wait_until(progress().powers, POWER_TASKS);
        if (task.kind == Kind::product) wait_until(finished, of_earlier_tiles + 1);
        if (task.kind == Kind::mix) wait_until(finished, of_earlier_tiles + 1 + PRODUCT_TASKS);
        __threadfence();
        return task;
    }

    // The whole block has finished the task.
    __device__ __forceinline__ void finish(Task task) const {
        if (task.kind == Kind::nothing) return;
        __threadfence();
        atomicAdd(task.kind == Kind::powers ? &progress().powers : &progress().in_place[task.tile % RING_TILES], 1);
    }

    DEVICE void wait_until(const volatile u32& count, u32 wanted) {
        while (count < wanted) continue;
    }
};
