// memcpy and memset, all that device code has, are built in.
#pragma once
#include "./stddef.h"
