#include "store/pack.h"
