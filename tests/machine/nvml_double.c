/* Stands in for the driver's library, so that the tests run the real pynvml.
 *
 * NVML_DOUBLE names a file. Its first line holds what nvmlInit returns (-1: it never does), the driver's
 * version and its CUDA version. Each further line is a card: the error of asking for it, capability,
 * compute mode, processes, ECC errors, MIG instances (-1: off), UUID and name.
 */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { NOT_SUPPORTED = 3, NOT_FOUND = 6, INSUFFICIENT_SIZE = 7 };
typedef struct { int error, major, minor, mode, processes, ecc, mig; char uuid[96], name[96]; } Card;
static Card cards[16], instances[16][7];
static int count, cuda;
static char driver[80];

int nvmlInitWithFlags(unsigned flags) {
    int status;
    FILE *file = fopen(getenv("NVML_DOUBLE"), "r");
    if (fscanf(file, "%d %79s %d", &status, driver, &cuda) != 3) return 999;
    for (Card *c = cards; fscanf(file, "%d %d.%d %d %d %d %d %95s %95[^\n]", &c->error, &c->major, &c->minor,
                                 &c->mode, &c->processes, &c->ecc, &c->mig, c->uuid, c->name) == 9; c++)
        count++;
    if (status < 0) sleep(60);
    return status;
}
int nvmlSystemGetDriverVersion(char *out, unsigned size) { strncpy(out, driver, size); return 0; }
int nvmlSystemGetCudaDriverVersion(int *out) { *out = cuda; return 0; }
int nvmlDeviceGetCount_v2(unsigned *out) { *out = count; return 0; }
int nvmlDeviceGetHandleByIndex_v2(unsigned at, Card **out) { *out = cards + at; return cards[at].error; }
int nvmlDeviceGetName(Card *c, char *out, unsigned size) { strncpy(out, c->name, size); return 0; }
int nvmlDeviceGetUUID(Card *c, char *out, unsigned size) { strncpy(out, c->uuid, size); return 0; }
int nvmlDeviceGetMemoryInfo(Card *c, unsigned long long *out) {
    /* A card's instances have 1 GiB, 2 GiB and so on. */
    out[0] = (strncmp(c->uuid, "MIG-", 4) ? 16ULL : c->uuid[11] - '0' + 1ULL) << 30;
    return 0;
}
int nvmlDeviceGetComputeMode(Card *c, int *out) { *out = c->mode; return 0; }
int nvmlDeviceGetCudaComputeCapability(Card *c, int *major, int *minor) {
    *major = c->major, *minor = c->minor;
    return c->major ? 0 : NOT_SUPPORTED;
}
int nvmlDeviceGetComputeRunningProcesses_v3(Card *c, unsigned *found, void *out) {
    *found = c->processes;
    return c->processes && !out ? INSUFFICIENT_SIZE : 0;
}
int nvmlDeviceGetTotalEccErrors(Card *c, int kind, int counter, unsigned long long *out) {
    *out = c->ecc;
    return 0;
}
int nvmlDeviceGetMigMode(Card *c, unsigned *now, unsigned *next) {
    *now = *next = 1;
    return c->mig < 0 ? NOT_SUPPORTED : 0;
}
int nvmlDeviceGetMaxMigDeviceCount(Card *c, unsigned *out) { *out = 7; return 0; }
int nvmlDeviceGetMigDeviceHandleByIndex(Card *c, unsigned at, Card **out) {
    if ((int)at >= c->mig) return NOT_FOUND;
    *out = &instances[c - cards][at];
    sprintf((*out)->uuid, "MIG-%04d%04u-aaaa-bbbb-cccc-dddddddddddd", (int)(c - cards), at);
    return 0;
}
