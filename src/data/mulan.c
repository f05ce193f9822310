#include "data/mulan.h"

#include <errno.h>
#include <expat.h>
#include <string.h>
#include <strings.h>

#include "data/lines.h"

typedef struct reading {
    const char *path;
    int64_t line;
    XML_Parser parser;
    ls_names *labels;
    int depth;
    ls_status status;
} reading;

static ls_status read_element(reading *r, const char *tag, const char **attributes)
{
    const char *colon = strrchr(tag, ':');
    r->line = (int64_t)XML_GetCurrentLineNumber(r->parser);
    if (++r->depth > LS_MAX_LABEL_DEPTH)
        return LS_LINE_FAIL(r, "labels may be nested %d deep at most; close each with </label>", LS_MAX_LABEL_DEPTH);
    if (strcasecmp(colon ? colon + 1 : tag, "label") != 0)
        return LS_OK;
    for (; *attributes; attributes += 2)
        if (strcasecmp(*attributes, "name") == 0)
            return ls_names_add(r->labels, attributes[1]) ? LS_OK : LS_OUT_OF_MEMORY();
    return LS_LINE_FAIL(r, "%s", "a label needs a name, as in <label name=\"sunset\"/>");
}

static void open_element(void *context, const char *tag, const char **attributes)
{
    reading *r = context;
    if (r->status == LS_OK && (r->status = read_element(r, tag, attributes)) != LS_OK)
        XML_StopParser(r->parser, XML_FALSE);
}

static void close_element(void *context, const char *tag)
{
    ((reading *)context)->depth--;
}

static ls_status parse(reading *r, FILE *file)
{
    XML_SetUserData(r->parser, r);
    XML_SetElementHandler(r->parser, open_element, close_element);
    for (bool started = false; !feof(file);) {
        char block[1 << 16];
        const size_t size = fread(block, 1, sizeof block - 1, file);
        if (ferror(file))
            return LS_FAIL(LS_BAD_INPUT, "cannot read %s: %s", r->path, strerror(errno));
        block[size] = '\0';
        /* XML allows nothing before its declaration, but pasted files often have a blank line there. */
        const size_t blank = started ? 0 : strspn(block, " \t\r\n");
        started = true;
        if (XML_Parse(r->parser, block + blank, (int)(size - blank), feof(file)) == XML_STATUS_OK)
            continue;
        r->line = (int64_t)XML_GetCurrentLineNumber(r->parser);
        if (XML_GetErrorCode(r->parser) == XML_ERROR_NO_MEMORY)
            return LS_OUT_OF_MEMORY();
        if (XML_GetErrorCode(r->parser) == XML_ERROR_AMPLIFICATION_LIMIT_BREACH)
            return LS_LINE_FAIL(r, "%s", "its entities make it over 100 times as long; write the names out");
        return r->status != LS_OK ? r->status
                                  : LS_LINE_FAIL(r, "this is not valid XML: %s. In a name, & is written &amp;",
                                                 XML_ErrorString(XML_GetErrorCode(r->parser)));
    }
    return r->labels->count > 1 ? LS_OK : LS_FAIL(LS_BAD_INPUT, "%s has no <label name=\"...\"> element", r->path);
}

ls_status ls_mulan_read(ls_names *labels, const char *path)
{
    LS_TRY(ls_check_size(path, LS_MAX_LABEL_FILE_MIB, "name the file of <label> elements with --labels"));
    FILE *file = fopen(path, "re");
    if (!file)
        return LS_FAIL(LS_BAD_INPUT, "cannot read %s: %s", path, strerror(errno));
    reading r = {path, .parser = XML_ParserCreate(NULL), .labels = labels};
    const ls_status status = r.parser ? parse(&r, file) : LS_OUT_OF_MEMORY();
    XML_ParserFree(r.parser);
    fclose(file);
    return status;
}
