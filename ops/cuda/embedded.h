/* The text of files in kernels/, and of the headers in core/ that kernels use. */
#pragma once

extern const char text_scalar_math[], text_params[], text_lanes[], text_held[], text_access[],
    text_map[], text_tile[], text_reduce[], text_routine[], text_index[], text_factor[], text_ctc[],
    text_scan[], text_row_scan[], text_copy[], text_sort[], text_find[], text_tally[];
