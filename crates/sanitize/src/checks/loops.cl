// Loops that do not end.

// A faulty load gives zero, so a search that has left its buffer might never stop.
#define CLTAPE_HAS_FEW_FAULTS (cltape->faults < 65536)

// In a launch that hung, every loop ends once any work-item has taken too many steps.
CLTAPE_INLINE bool cltape_goes_on(cltape_context *self, uint site, uint *rounds, bool wants_to)
{
    volatile global uint *stopped_launch = &self->log[0].launch;
    *rounds = wants_to ? *rounds + 1 : 0;
    if (!wants_to || !self->is_timed)
        return wants_to;
    if (self->steps == CLTAPE_MOST_STEPS) {
        cltape_report(self, site, CLTAPE_ENDLESS, 0, *rounds, 0, 0);
        *stopped_launch = 1;
        return false;
    }
    if (self->steps++ % 1024 == 0 && *stopped_launch) {
        self->steps = CLTAPE_MOST_STEPS;
        self->who.w = 0;
    }
    return true;
}
