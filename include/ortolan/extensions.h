/* Functions of Ortolan's own. GetExperimentalFunction gives each by the name of its type. */
#ifndef ORTOLAN_EXTENSIONS_H
#define ORTOLAN_EXTENSIONS_H

#include "abi.h"

/* Reads a sequence of maps at once, if they all share their keys and hold float32, as those from ZipMap do. It gives
 * the keys, and the values as [maps, keys]. For any other sequence it gives two nulls. */
typedef OrtStatus* (*OrtolanGetMapRows)(const OrtValue* sequence, OrtValue** keys, OrtValue** rows);

#endif
