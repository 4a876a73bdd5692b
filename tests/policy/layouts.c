/* Published layouts, units and devices: the right pages, or a word on what may be wrong. */
#include "outcome.h"

#define SPC "0,0,4096,r,0.0\n0,8,4096,r,0.1\n0,16,4096,r,0.2\n"
#define ALIBABA "7,R,0,8192,1577808000000100\n9,W,0,4096,1577808000000200\n7,W,8192,1,1577808000000300\n"
#define CLOUDPHYSICS "1,500,28,4096,0\n1,500,35,512,64\n1,501,2a,1024,15\n1,502,8A,512,24\n"
#define ARC "0 16 0 0\n15 2 0 1\n"
#define BLKPARSE                                                                             \
    "  8,0    1        1     0.000000000   412  A   R 0 + 16 <- (8,1) 0\n"                   \
    "  8,0    1        2     0.000001000   412  Q  RA 0 + 16 [my \"job #1]\n"                \
    "  8,0    1        3     0.000002000   412  P   N [cat]\n"                               \
    "  8,0    1        0     0.000002500     0  m   N bfq412 insert\n"                       \
    "  8,0    1        4     0.000003000   412  D  RA 0 + 16 [cat]\n"                        \
    "  8,0    0        1     0.000004000     0  C  RA 0 + 16 [0]\n"                          \
    "  8,0    0        2     0.000005000    88  Q FWS [jbd2/sda1-8]\n"                       \
    "  8,0    0        3     0.000006000    88  Q   D 800 + 8 [fstrim]\n"                    \
    "  8,0    0        4     0.000007000    88  Q   R 36 (12 00 ..) [probe]\n"               \
    "259,16   0        1     0.000008000    88  Q  WS 0 + 8 [kworker/0:1]\n"                 \
    "  8,0    0        5     0.000009000    88  Q WFS 16 + 8 [sync]\n"                       \
    "CPU0 (sda):\n Reads Queued:   1,   8KiB\t Writes Queued:   2,   8KiB\n\nTotal (sda):\n" \
    "Throughput (R/W): 8KiB/s / 8KiB/s\nEvents (sda): 10 entries\nInput file sda.blktrace.0 added\n"

#define COLUMNS(offset, size) .offset_column = (offset), .size_column = (size)

struct sample {
    const char *text;
    struct trace_options options;
    const char *pages; /* NULL if it is refused */
    const char *words; /* in the refusal or a note; NULL if there is no note at all */
};

static void expect_samples(const struct sample *samples, size_t count)
{
    for (const struct sample *sample = samples; sample < samples + count; sample++) {
        struct outcome outcome = parse_with(sample->text, strlen(sample->text), sample->options);
        const struct trace_result *result = &outcome.result;
        bool said = sample->words ? strstr(result->error, sample->words) != NULL : result->note_count == 0;

        for (size_t i = 0; sample->words && i < result->note_count; i++)
            said |= strstr(result->notes[i], sample->words) != NULL;
        if (!said || outcome.ok != (sample->pages != NULL) ||
            (outcome.ok && strcmp(outcome.pages, sample->pages) != 0))
            fail_because("\"%s\" gave \"%s\" %s%s", sample->text, outcome.pages, result->error,
                         result->notes[0]);
    }
}

TEST(each_family_reads_by_its_name)
{
    static const struct sample samples[] = {
        {SPC, {.family = TRACE_SPC}, "a0 a1 a2", NULL},
        {"ASU,LBA,Size,Opcode,Timestamp\n0, 0, 512, W, 1\n1,0,512,R,2,extra,fields\n0,7,513,w,3\n",
         {.family = TRACE_SPC},
         "a0 b0 a0 a1",
         NULL},
        {SPC, {.family = TRACE_SPC, .offset_unit = 4096}, "a0 a8 a16", NULL},
        {ALIBABA, {.family = TRACE_ALIBABA}, "a0 a1 b0 a2", NULL},
        {ALIBABA, {.family = TRACE_ALIBABA, .one_device = true}, "a0 a1 a0 a2", NULL},
        {CLOUDPHYSICS, {.family = TRACE_CLOUDPHYSICS}, "a0 a1 a2 a3", NULL},
        {ARC, {.family = TRACE_ARC}, "a0 a1 a1 a2", "--page-size 512"},
        {"0 2 0 0\n15 1 0 1\n", {.family = TRACE_ARC, .page_size = 512}, "a0 a1 a15", NULL},
        {"*\n3\n*\n4\n", {.family = TRACE_LIRS}, "a3 a4", NULL},
        {BLKPARSE, {.family = TRACE_BLKPARSE}, "a0 a1 b0 a2", NULL},
        {BLKPARSE, {.event = 'C'}, "a0 a1", NULL},
        {"1,hm,0,Read,0,1,5\n1,hm,1,Write,0,1,5\n", {.family = TRACE_MSR}, "a0 b0", NULL},
    };

    expect_samples(samples, COUNT_OF(samples));
}

TEST(distinct_families_need_no_name)
{
    static const struct sample samples[] = {
        {SPC, {0}, "a0 a1 a2", "took the rows for the SPC layout"},
        {ALIBABA, {0}, "a0 a1 b0 a2", "took the rows for the Alibaba layout"},
        {"device_id,opcode,offset,length,timestamp\n" ALIBABA, {0}, "a0 a1 b0 a2", NULL},
        {"version,time,op,size,lbn\n" CLOUDPHYSICS "version,time,op,size,lbn\n", {0}, "a0 a1 a2 a3", NULL},
        {"lbn,op,size,time,version,note\n0,28,512,5,1,a\n8,42,512,5,1,b\n16,2a,512,5,1,c\n",
         {0},
         "a0 a2",
         NULL},
        {"0.0;8.0;4096.0;r;2,5E-01\n0.0;16.0;4096.0;r;5E-01\n", {0}, "a0 a1", "SPC"},
        {"*\n3\n*\n\"*\"\n4\n", {0}, "a3 a4", NULL},
        {BLKPARSE, {0}, "a0 a1 b0 a2", NULL},
        {"Input file sda.blktrace.0 added\n" BLKPARSE, {0}, "a0 a1 b0 a2", NULL},
    };

    expect_samples(samples, COUNT_OF(samples));
}

TEST(units_and_devices_come_from_the_header_or_the_options)
{
    static const struct sample samples[] = {
        {"dev,sector,sectors\nsda,0,9\nsdb,0,8\nsda,16,1\n", {0}, "a0 a1 b0 a2", NULL},
        {"lba,size\n0,4096\n8,4096\n", {0}, "a0 a1", NULL},
        {"lba,size\n0,4096\n8,4096\n", {COLUMNS(1, 2)}, "a0 a1", NULL},
        {"lba,size\n0,4096\n8,4096\n", {.offset_unit = 4096}, "a0 a8", NULL},
        {"sector,offset,size\n8,0,4096\n0,4096,4096\n", {0}, "a0 a1", NULL},
        {"0,8\n8,9\n", {.offset_unit = 512, .size_unit = 512}, "a0 a1 a2", NULL},
        {"0\n7\n8\n", {.offset_unit = 512}, "a0 a0 a1", NULL},
        {SPC "1,0,1,r,0.3\n",
         {COLUMNS(2, 3), .offset_unit = 512, .device_columns = {1}},
         "a0 a1 a2 b0",
         NULL},
        {"0 512 8 1\n0 512 8 2\n0 512 9 1\n0 512 8 1\n",
         {COLUMNS(1, 2), .device_columns = {3, 4}},
         "a0 b0 c0 a0",
         NULL},
        {"36028797018963968,1\n", {.offset_unit = 512}, NULL, "64 bits"},
        {"0,8388609\n", {.size_unit = 512}, NULL, "4 GiB"},
        {"0,36028797018963968\n", {.size_unit = 512}, NULL, "4 GiB"},
    };

    expect_samples(samples, COUNT_OF(samples));
}

TEST(what_looks_misread_gets_a_warning_that_an_option_answers)
{
    static const char disks[] = "0,0,512\n1,0,512\n0,4096,512\n1,0,512\n";
    static const struct sample samples[] = {
        {SPC, {COLUMNS(2, 3)}, "a0 a0 a1 a0 a1", "give --offset-unit 512"},
        {SPC, {COLUMNS(2, 3)}, "a0 a0 a1 a0 a1", "--layout spc"},
        {ALIBABA, {COLUMNS(3, 4)}, "a0 a1 a0 a2", "--layout alibaba"},
        {"offset,size\n0,4096\n8,4096\n", {0}, "a0 a0 a1", "offsets look like sectors"},
        {"0,262144\n512,512\n", {.page_size = 262144}, "a0 a0", "offsets look like sectors"},
        {"offset,size\n0,4096\n8,4096\n", {.offset_unit = 1}, "a0 a0 a1", NULL},
        {"offset_bytes,size\n0,4096\n8,4096\n", {0}, "a0 a0 a1", NULL},
        {"0,4096\n4096,512\n100,1000\n", {0}, "a0 a1 a0", NULL},
        {"0,8\n8,8\n", {0}, "a0 a0", "--offset-unit 512 --size-unit 512"},
        {"lba,size\n0,8\n8,8\n", {0}, "a0 a1", "give --size-unit 512"},
        {"0,8\n8,8\n", {.size_unit = 1}, "a0 a0", NULL},
        {disks, {COLUMNS(2, 3)}, "a0 a0 a1 a0", "give --device-column 1"},
        {disks, {COLUMNS(2, 3), .one_device = true}, "a0 a0 a1 a0", NULL},
        {"table,page\nusers,0\norders,0\nusers,0\n", {0}, "a0 a0 a0", "column 1 has 2 values"},
        {"cpu,offset,size\n0,0,512\n1,0,512\n0,0,512\n", {0}, "a0 a0 a0", NULL},
        {"0.5,R,0,512,1\n0.5,W,0,512,2\n1.5,R,0,512,3\n", {COLUMNS(3, 4), .size_unit = 1}, "a0 a0 a0", NULL},
    };

    expect_samples(samples, COUNT_OF(samples));
}

TEST(a_refusal_recommends_what_would_read_the_trace)
{
    static const struct sample samples[] = {
        {ARC, {0}, NULL, "--layout arc"},
        {CLOUDPHYSICS, {0}, NULL, "--layout cloudphysics"},
        {"1700000000,0,4096,R,0.5\n", {0}, NULL, "--layout spc, and if not, --columns"},
        {"unit,where,much,how,when\n" SPC, {0}, NULL, "--layout spc"},
        {"1700000000,64,8,1,3\n", {0}, NULL, "--offset-unit and --size-unit"},
        {SPC, {.family = TRACE_ALIBABA}, NULL, "--layout spc"},
        {SPC, {COLUMNS(3, 4)}, NULL, "--layout spc in place of --columns"},
        {SPC, {.family = TRACE_LIRS}, NULL, "--layout spc"},
        {SPC, {.family = TRACE_BLKPARSE}, NULL, "expected blkparse's output"},
        {ARC, {.family = TRACE_SPC}, NULL, "--layout arc"},
        {BLKPARSE, {.family = TRACE_SPC}, NULL, "--layout blkparse"},
        {"asu,size,lba,op,time\n" SPC, {.family = TRACE_SPC}, NULL, "leave out --layout"},
        {SPC "0,0,512,x,0.3\n", {0}, NULL, "\"x\" in column 4 is not R or W"},
        {"0;0;4.096;r;0,25\n", {0}, NULL, "group thousands"},
        {"a,b,c\nx,y,z\n", {COLUMNS(1, 2)}, NULL, "a size in column 2"},
        {"0,512\n", {.device_columns = {3}}, NULL, "device is missing"},
        {"1\n", {.size_unit = 512}, NULL, "leave out --size-unit"},
        {"1\n", {.device_columns = {2}}, NULL, "leave out --device-column"},
        {"1\n", {.event = 'D'}, NULL, "leave out --event"},
        {"fio version 2 iolog\n", {.offset_unit = 512}, NULL, "its own units"},
        {"8,0 0 1 0.1 7 D W 8 + 8 [dd]\n", {0}, NULL, "give --event D"},
        {BLKPARSE "8,0 0 6 0.1 7 Q W 8", {0}, NULL, "SECTOR + SECTORS"},
        {BLKPARSE "0.1 7 Q W 8 + 8 [kworker/0:1]\n", {0}, NULL, "no event"},
        {"\x07tae", {0}, NULL, "blktrace's binary"},
    };

    expect_samples(samples, COUNT_OF(samples));
}

TEST(a_total_is_no_request_but_a_file_may_have_that_name)
{
    static const struct sample samples[] = {
        {"time,offset,size\n1,0,4096\n2,4096,4096\nTotal,4096,8192\n",
         {0},
         "a0 a1",
         "1 line of totals, from line 4"},
        {"file,offset,size\nf,0,4096\nTOTAL:,0,4096\r\n,,\r\n", {0}, "a0", "totals"},
        {"file,offset,size\nf,0,4096\nSubtotal,,4096\nf,0,4096\n,Grand total,8192\n",
         {0},
         "a0 a0",
         "2 lines of totals"},
        {"offset,size,note\n0,4096,total loss\n0,4096,Total\n", {0}, "a0", "from line 3"},
        {"offset,size,file\n0,4096,total\n4096,4096,total\n", {0}, "a0 a1", NULL},
        {"1\n2\nTotal requests: 2\n", {0}, "a1 a2", "totals"},
        {SPC "Total,24,12288,,\n", {.family = TRACE_SPC}, "a0 a1 a2", "totals"},
        {"fio version 2 iolog\n/f read 0 1\nTotal 1\n", {0}, "a0", "totals"},
        {"file,offset,size\nf,0,4096\ntotal,0,4096\ntotal,4096,4096\n", {0}, "a0 b0 b1", NULL},
        {"file,offset,size\nf,0,4096\ntotal.db,0,4096\n", {0}, "a0 b0", NULL},
    };

    expect_samples(samples, COUNT_OF(samples));
}
