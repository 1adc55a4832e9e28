// uninitialized-value in global memory and in private arrays
//
// Each word has a byte that says whether it was written. A read is a finding only if none of its
// words was, so that padding and unused components pass.

#define CLTAPE_FOR_WORDS(at)                                                                       \
    for (ulong word = at.offset / 4; word <= (at.offset + at.size - 1) / 4; word++)

CLTAPE_INLINE void cltape_check_written(cltape_context *self, cltape_access at)
{
    uchar is_written = 0;
    if (!CLTAPE_MARKS || !at.is_inside || self->is_blind || !(at.object.written || at.object.marks))
        return;
    if (at.object.written) {
        CLTAPE_FOR_WORDS(at) is_written |= ((volatile global uchar *)at.object.written)[word];
    } else {
        CLTAPE_FOR_WORDS(at) is_written |= at.object.marks[word];
    }
    if (!is_written)
        cltape_report(self, at.site, CLTAPE_UNWRITTEN, at.object.id, at.offset, 0, 0);
}

CLTAPE_INLINE void cltape_mark_written(cltape_access at)
{
    if (CLTAPE_MARKS && at.is_inside && at.object.written) {
        CLTAPE_FOR_WORDS(at) at.object.written[word] = 1;
    } else if (CLTAPE_MARKS && at.is_inside && at.object.marks) {
        CLTAPE_FOR_WORDS(at) at.object.marks[word] = 1;
    }
}

CLTAPE_INLINE void cltape_clear(uchar *marks, uint count)
{
    for (uint i = 0; i < count; i++)
        marks[i] = 0;
}
