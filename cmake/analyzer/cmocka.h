/*
 * A failed cmocka assertion does not return, but cmocka 1.1 does not declare that, so a static analyzer walks
 * on past it and reports what cannot happen. This header tells it. A compiler sees cmocka's own and no more.
 */
#include_next <cmocka.h>

#if defined(__clang_analyzer__) && !defined(QUIRE_ANALYZER_CMOCKA_H)
#define QUIRE_ANALYZER_CMOCKA_H

#undef assert_true
#undef assert_false
#undef assert_null
#undef assert_non_null
#undef assert_int_equal
#undef assert_int_not_equal
#undef assert_ptr_equal
#undef assert_in_range
#undef assert_return_code
#undef fail
#undef skip

#define fail() __builtin_trap()
#define skip() __builtin_trap()
#define assert_true(value) ((value) ? (void)0 : fail())
#define assert_false(value) assert_true(!(value))
#define assert_null(pointer) assert_false(pointer)
#define assert_non_null(pointer) assert_true(pointer)
#define assert_int_equal(a, b) \
    assert_false(analyzer_differ((LargestIntegralType)(a), (LargestIntegralType)(b)))
#define assert_int_not_equal(a, b) \
    assert_true(analyzer_differ((LargestIntegralType)(a), (LargestIntegralType)(b)))
#define assert_ptr_equal(a, b) assert_int_equal(a, b)
#define assert_return_code(result, error) ((void)(error), assert_true((result) >= 0))
#define assert_in_range(value, least, most)                                                 \
    assert_true(analyzer_within((LargestIntegralType)(value), (LargestIntegralType)(least), \
                                (LargestIntegralType)(most)))

static inline int analyzer_differ(LargestIntegralType a, LargestIntegralType b)
{
    return a != b;
}

static inline int analyzer_within(LargestIntegralType value, LargestIntegralType least,
                                  LargestIntegralType most)
{
    return value >= least && value <= most;
}

#endif
