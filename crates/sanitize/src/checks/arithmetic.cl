// undefined-arithmetic
//
// A sum or a product wraps around, and a divisor of zero becomes one.

#define CLTAPE_OPERATION(name, T, result, overflows)                                               \
    CLTAPE_INLINE T cltape_##name##_##T(cltape_context *self, uint site, T a, T b)                 \
    {                                                                                              \
        T wrapped = result;                                                                        \
        if (overflows)                                                                             \
            cltape_report(self, site, CLTAPE_ARITHMETIC, 0, (long)a, (long)b, 0);                  \
        return wrapped;                                                                            \
    }

#define CLTAPE_CANNOT_DIVIDE(least) (b == 0 || (a == least && b == -1))

#define CLTAPE_OPERATIONS(T, least, product_overflows)                                             \
    CLTAPE_OPERATION(add, T, (u##T)a + (u##T)b, ((a ^ wrapped) & (b ^ wrapped)) < 0)               \
    CLTAPE_OPERATION(subtract, T, (u##T)a - (u##T)b, ((a ^ b) & (a ^ wrapped)) < 0)                \
    CLTAPE_OPERATION(multiply, T, (u##T)a *(u##T)b, product_overflows)                             \
    CLTAPE_OPERATION(divide, T, a / (CLTAPE_CANNOT_DIVIDE(least) ? 1 : b),                         \
                     CLTAPE_CANNOT_DIVIDE(least))                                                  \
    CLTAPE_OPERATION(remainder, T, a % (CLTAPE_CANNOT_DIVIDE(least) ? 1 : b),                      \
                     CLTAPE_CANNOT_DIVIDE(least))

CLTAPE_OPERATIONS(int, INT_MIN, (long)a *b != wrapped)
CLTAPE_OPERATIONS(long, LONG_MIN, mul_hi(a, b) != wrapped >> 63)

// For the other integer types. `test` is `any` for a vector, and empty for a scalar.
#define CLTAPE_DIVISOR(site, T, test, divisor)                                                     \
    ({                                                                                             \
        T cltape_divisor = divisor;                                                                \
        if (test(cltape_divisor == (T)0))                                                          \
            cltape_report(cltape, site, CLTAPE_ARITHMETIC, 0, 0, 0, 0);                            \
        (T)(cltape_divisor == (T)0 ? (T)1 : cltape_divisor);                                       \
    })
