// Helpers of the kernel that spells the device's macros.

#define CLTAPE_QUOTE(text) #text
#define CLTAPE_SPELL(name) CLTAPE_QUOTE((name))

static __attribute__((noinline)) void cltape_copy(global char *slot, constant char *text)
{
    for (int i = 0; i < CLTAPE_SLOT && text[i] != 0; i++)
        slot[i] = text[i];
}

