/* The source that every generated kernel shares, so that compiling needs no file on the user's
 * disk. */
#include "cuda/embedded.h"

const char text_scalar_math[] = {
#embed "../core/scalar_math.h" suffix(, )
    0};

const char text_params[] = {
#embed "kernels/params.h" suffix(, )
    0};

const char text_lanes[] = {
#embed "kernels/lanes.cuh" suffix(, )
    0};

const char text_held[] = {
#embed "kernels/held.cuh" suffix(, )
    0};

const char text_access[] = {
#embed "kernels/access.cuh" suffix(, )
    0};

const char text_map[] = {
#embed "kernels/batch.cuh" suffix(, )
#embed "kernels/map.cuh" suffix(, )
    0};

const char text_tile[] = {
#embed "kernels/tile.cuh" suffix(, )
    0};

const char text_reduce[] = {
#embed "kernels/batch.cuh" suffix(, )
#embed "kernels/reduce.cuh" suffix(, )
    0};

const char text_routine[] = {
#embed "kernels/routine.cuh" suffix(, )
    0};

const char text_index[] = {
#embed "kernels/index.cuh" suffix(, )
    0};

const char text_factor[] = {
#embed "kernels/factor.cuh" suffix(, )
    0};

const char text_ctc[] = {
#embed "../core/ctc_step.h" suffix(, )
#embed "kernels/ctc.cuh" suffix(, )
    0};

const char text_scan[] = {
#embed "kernels/scan.cuh" suffix(, )
    0};

const char text_row_scan[] = {
#embed "kernels/lanes.cuh" suffix(, )
#embed "kernels/row_scan.cuh" suffix(, )
    0};

const char text_copy[] = {
#embed "kernels/copy.cuh" suffix(, )
    0};

const char text_sort[] = {
#embed "kernels/sort.cuh" suffix(, )
    0};

const char text_find[] = {
#embed "kernels/find.cuh" suffix(, )
    0};

const char text_tally[] = {
#embed "kernels/index.cuh" suffix(, )
#embed "kernels/tally.cuh" suffix(, )
    0};
