// size_t, ptrdiff_t and NULL are built in.
#pragma once

#define offsetof(type, member) ((size_t)__INTADDR__(&((type *)0)->member))

#if __cplusplus >= 201103L
typedef decltype(nullptr) nullptr_t;
namespace std {
using ::nullptr_t;
}
#endif
