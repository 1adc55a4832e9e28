// Helpers of the kernel that spells the device's macros.

#define CLTAPE_QUOTE(text) #text
// The parentheses keep commas inside one argument.
#define CLTAPE_SPELL(name) CLTAPE_QUOTE((name))

__attribute__((noinline)) void cltape_copy(global char *slot, constant char *text)
{
    for (int i = 0; i < CLTAPE_SLOT && text[i] != 0; i++)
        slot[i] = text[i];
}
