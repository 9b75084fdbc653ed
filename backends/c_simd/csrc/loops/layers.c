// The loops of fused_conv, for float32 and one instruction set.
#include "loops/depthwise.h"
#include "loops/panels.h"
#include "loops/winograd.h"

const LayerLoops GLUE(layer_loops_, TARGET) = {
    HEIGHT, WIDTH, sum_terms, sum_stretch, {spread_patch, spread_filters, gather_tile},
};
