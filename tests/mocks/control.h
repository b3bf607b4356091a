/* The numbers of a stand-in, and the faults that are due. They lie in the file that MOCK_LOG names, so a test
 * program reaches them wherever the stand-in runs, and they outlast a process that is killed. */
#pragma once

#ifdef __cplusplus
extern "C" {
#endif

/* What a step can fail with. A lost device stays lost. LATE is a loss that shows only at a wait. The last three befall
 * the process that the step runs in. */
enum Fault { NONE, OUT_OF_MEMORY, LOST, LATE, HANG, REFUSED, KILL, CRASH, STOP };

/* Makes the `step`th allocation, copy, kernel or wait from now fail. */
void mock_arm(long step, enum Fault fault);
/* Calls that off, and says whether its step was still to come. */
int mock_disarm(void);
/* Counts a step, and gives its fault. */
enum Fault mock_step(void);
/* control.c lists the names. Any other aborts the process. */
long mock_stat(const char *name);
long *mock_number(const char *name);
/* Gives this process, and those that it starts, another file. */
void mock_use_log(const char *path);

#ifdef __cplusplus
}
#endif
