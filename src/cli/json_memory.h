/* Jansson's parser drops the bytes that it has no memory for, and goes on. So the program never lets it see a failure.
 */
#pragma once

/* From here on, the process ends with a message if Jansson gets no memory. A run survives that as it does any crash. */
void ls_end_when_json_starves(void);
