// Reads the declarations of kernels and variables from PTX, and skips the code.
#include "standin.h"

#include <ctype.h>

// A Scanner stands on one token: a word, or any other single character.
typedef struct { const char *token; size_t length; } Scanner;

static bool in_word(char c) { return isalnum((unsigned char)c) || (c && strchr("_$%.", c)); }

static void next(Scanner *s) {
	const char *p = s->token + s->length;
	for (;;) {
		if (isspace((unsigned char)*p))
			p++;
		else if (p[0] == '/' && p[1] == '/')
			p += strcspn(p, "\n");
		else
			break;
	}
	size_t n = *p != 0;
	while (in_word(*p) && in_word(p[n]))
		n++;
	*s = (Scanner){p, n};
}

static bool is(const Scanner *s, const char *text) { return strlen(text) == s->length && strncmp(s->token, text, s->length) == 0; }

static bool accept(Scanner *s, const char *text) {
	if (!is(s, text))
		return false;
	next(s);
	return true;
}

static size_t number(Scanner *s) {
	size_t n = strtoul(s->token, NULL, 0);
	next(s);
	return n;
}

typedef struct { char *name; size_t size, align; bool managed; } Declaration;

// declaration reads the likes of ".align 8 .b8 name[24]". The size is zero if it is malformed.
static Declaration declaration(Scanner *s) {
	Declaration d = {0};
	bool pointer = false;
	while (*s->token == '.' || is(s, "(") || is(s, ")")) {
		if (accept(s, ".align")) {
			size_t align = number(s);
			if (!pointer) // otherwise it is that of the target
				d.align = align;
			continue;
		}
		pointer |= is(s, ".ptr");
		d.managed |= is(s, ".managed");
		if (s->length > 2 && strchr("bfsu", s->token[1]) && isdigit((unsigned char)s->token[2]))
			d.size = strtoul(s->token + 2, NULL, 10) / 8;
		next(s);
	}
	if (!d.align)
		d.align = d.size;
	d.name = strndup(s->token, s->length);
	for (next(s); accept(s, "["); accept(s, "]"))
		d.size *= number(s);
	return d;
}

static const char *entry(Scanner *s, Library *library) {
	Kernel *k = NEW_PART(Kernel, NULL, &library->object);
	k->name = strndup(s->token, s->length);
	next(s);
	if (!accept(s, "("))
		return "an .entry has no parameter list";
	for (size_t offset = 0; !accept(s, ")"); accept(s, ",")) {
		if (!accept(s, ".param"))
			return "a parameter does not start with .param";
		Declaration d = declaration(s);
		free(d.name);
		if (d.size == 0)
			return "a parameter has no type";
		offset = ROUND_UP(offset, d.align);
		k->params = realloc(k->params, (k->param_count + 1) * sizeof *k->params);
		k->params[k->param_count++] = (Param){offset, d.size};
		offset += d.size;
	}
	int *a = k->attributes[0];
	a[CU_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK] = 1024;
	a[CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES] = 48 << 10;
	a[CU_FUNC_ATTRIBUTE_PREFERRED_SHARED_MEMORY_CARVEOUT] = -1;
	a[CU_FUNC_ATTRIBUTE_NUM_REGS] = 16;
	a[CU_FUNC_ATTRIBUTE_PTX_VERSION] = a[CU_FUNC_ATTRIBUTE_BINARY_VERSION] = library->target;
	while (s->length && !is(s, "{")) {
		if (accept(s, ".maxntid")) {
			a[CU_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK] = number(s);
			while (accept(s, ","))
				a[CU_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK] *= number(s);
		} else if (accept(s, ".reqnctapercluster")) {
			for (int i = 0; i < 3; i++)
				a[CU_FUNC_ATTRIBUTE_REQUIRED_CLUSTER_WIDTH + i] = i == 0 || accept(s, ",") ? number(s) : 1;
		} else {
			next(s);
		}
	}
	for (int device = 1; device < device_count; device++)
		memcpy(k->attributes[device], a, sizeof k->attributes[0]);
	return NULL;
}

const char *ptx_read(Library *library, const char *text) {
	Scanner s = {text, 0};
	int depth = 0;
	for (next(&s); s.length;) {
		if (depth == 0 && accept(&s, ".target")) {
			sscanf(s.token, "sm_%d", &library->target);
		} else if (depth == 0 && accept(&s, ".entry")) {
			const char *problem = entry(&s, library);
			if (problem)
				return problem;
		} else if (depth == 0 && (accept(&s, ".global") || accept(&s, ".const"))) {
			Declaration d = declaration(&s);
			Variable *v = NEW_PART(Variable, NULL, &library->object);
			*v = (Variable){v->object, d.name, d.size, d.managed};
		} else {
			depth += (is(&s, "{") || is(&s, "(")) - (is(&s, "}") || is(&s, ")"));
			next(&s);
		}
	}
	return depth != 0 ? "a bracket is not closed" : library->target == 0 ? "there is no .target" : NULL;
}
