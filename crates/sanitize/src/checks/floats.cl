// not-a-number
//
// A magnitude is made from the bits, since fast math may assume that a comparison meets no NaN.

#define CLTAPE_INFINITY 0x80000000U // NaNs are above it
#define CLTAPE_MAGNITUDE(bits, infinity) (((bits) & 0x7fffffffU) + (CLTAPE_INFINITY - infinity))
#define CLTAPE_MAGNITUDE_half(x) CLTAPE_MAGNITUDE((uint)as_ushort(x) << 16, 0x7c000000U)
#define CLTAPE_MAGNITUDE_float(x) CLTAPE_MAGNITUDE(as_uint(x), 0x7f800000U)
#define CLTAPE_MAGNITUDE_double(x) CLTAPE_MAGNITUDE((uint)(as_ulong(x) >> 32), 0x7ff00000U)

CLTAPE_INLINE uint cltape_larger(uint a, uint b)
{
    return a > b ? a : b;
}

// It does not branch, so that loads still overlap.
CLTAPE_INLINE void cltape_see_input(cltape_context *self, uint magnitude)
{
    self->largest = cltape_larger(self->largest, magnitude);
}

CLTAPE_INLINE void cltape_see_output(cltape_context *self, uint site, uint object, ulong offset,
                                     uint magnitude)
{
    if (magnitude >= CLTAPE_INFINITY && magnitude > self->largest &&
        self->largest <= CLTAPE_INFINITY)
        cltape_report(self, site, magnitude == CLTAPE_INFINITY ? CLTAPE_INFINITE : CLTAPE_NAN,
                      object, offset, self->largest == CLTAPE_INFINITY, 0);
}
