// barrier-divergence
//
// Work-items vote on each condition that decides about a barrier and may differ within a group. The
// first vote of a group wins. It takes no barrier, since not all work-items may get to vote.

// How many votes between two barriers are compared, and how many asynchronous copies.
#define CLTAPE_VOTES 16
#define CLTAPE_COPIES 8
#define CLTAPE_BALLOTS (CLTAPE_VOTES + CLTAPE_COPIES)

// A ballot has the epoch in its top 16 bits, the low bits of its site in the next 13, and then
// these.
#define CLTAPE_REACHED 4U // a work-item has come to a barrier that the condition controls
#define CLTAPE_SPLIT 2U
#define CLTAPE_YES 1U

CLTAPE_INLINE void cltape_begin_voting(cltape_context *self, volatile local uint *ballots,
                                       uint item)
{
    for (uint i = 0; item == 0 && i < CLTAPE_BALLOTS; i++)
        ballots[i] = 0;
    self->ballots = ballots;
    barrier(CLK_LOCAL_MEM_FENCE);
}

// The first value that a ballot has got in this epoch.
CLTAPE_INLINE uint cltape_first_of(volatile local uint *ballot, uint mine)
{
    uint first = *ballot;
    if (first >> 16 == mine >> 16)
        return first;
    uint found = atomic_cmpxchg(ballot, first, mine);
    return found == first ? mine : found;
}

// Returns 0 for a work-item that agrees with the first of its group, and otherwise the ballot.
CLTAPE_RARE uint cltape_cast(volatile local uint *ballot, uint mine)
{
    uint first = cltape_first_of(ballot, mine);
    bool dissents = ((first ^ mine) & ~(CLTAPE_REACHED | CLTAPE_SPLIT)) == CLTAPE_YES;
    return dissents ? atomic_or(ballot, CLTAPE_SPLIT) | CLTAPE_SPLIT : 0;
}

// Where one outcome surely leads to a barrier, all follow the first, so that the device cannot
// hang. What a work-item does against its will is not logged.
CLTAPE_INLINE bool cltape_vote(cltape_context *self, uint site, bool is_decisive, bool vote)
{
    if (self->votes == CLTAPE_VOTES)
        return vote;
    self->last_vote = site;
    uint dissent =
        cltape_cast(&self->ballots[self->votes++], self->epoch << 16 | (site & 0x1fff) << 3 | vote);
    if (dissent && (is_decisive || (dissent & CLTAPE_REACHED))) {
        cltape_report(self, site, CLTAPE_DIVERGENCE, 0, 0, 0, 0);
        self->who.w = 0;
    }
    return dissent && is_decisive ? !vote : vote;
}

// All of a group must give a copy the same arguments. Its ballot has 16 bits of their hash.
CLTAPE_INLINE void cltape_compare_copy(cltape_context *self, uint site, ulong4 arguments)
{
    if (self->copies == CLTAPE_COPIES)
        return;
    ulong odd = 0x9e3779b97f4a7c15UL;
    ulong hash =
        (((arguments.x * odd + arguments.y) * odd + arguments.z) * odd + arguments.w) * odd;
    uint mine = self->epoch << 16 | hash >> 48;
    if (cltape_first_of(&self->ballots[CLTAPE_VOTES + self->copies++], mine) != mine)
        cltape_report(self, site, CLTAPE_UNEQUAL_COPY, 0, 0, 0, 0);
}

// Returns the site of a controlling condition that the group is split on, or 0.
CLTAPE_RARE uint cltape_reach(volatile local uint *ballots, uint votes, uint controls,
                              uint near_site)
{
    for (uint i = 0; i < votes; i++) {
        uint ballot = ballots[i], site = near_site + ((int)((ballot >> 3) - near_site << 19) >> 19);
        if ((controls >> site % 32 & 1) && !(ballot & CLTAPE_REACHED) &&
            (atomic_or(&ballots[i], CLTAPE_REACHED) & CLTAPE_SPLIT))
            return site;
    }
    return 0;
}

// It comes before the barrier, which a divided group may never pass.
CLTAPE_INLINE void cltape_reach_barrier(cltape_context *self, cl_mem_fence_flags flags)
{
    uint site = self->controls
                    ? cltape_reach(self->ballots, self->votes, self->controls, self->last_vote)
                    : 0;
    if (site)
        cltape_report(self, site, CLTAPE_DIVERGENCE, 0, 0, 0, 0);
    self->votes = self->copies = 0;
    cltape_begin_epoch(self, flags);
}
