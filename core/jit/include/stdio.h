// printf is built in. Device code has no files.
#pragma once
#include "./stddef.h"

#define EOF (-1)
