// Libraries, their kernels and their variables.
#include "standin.h"

#define EACH_IN(Type, name, library) EACH(Type, name) if (name->object.parent == &(library)->object)

static void write_error_log(const char *problem, CUjit_option *options, void **values, unsigned count) {
	char *log = NULL;
	for (unsigned i = 0; i < count; i++)
		if (options[i] == CU_JIT_ERROR_LOG_BUFFER)
			log = values[i];
	for (unsigned i = 0; log && i < count; i++) {
		if (options[i] == CU_JIT_ERROR_LOG_BUFFER_SIZE_BYTES) {
			snprintf(log, (unsigned)(uintptr_t)values[i], "stand-in: %s", problem);
			values[i] = (void *)strlen(log);
		}
	}
}

CUresult cuLibraryLoadData(CUlibrary *library, const void *code, CUjit_option *options, void **values, unsigned count,
	CUlibraryOption *library_options, void **library_values, unsigned library_count) {
	ENTER();
	if (strncmp(code, "\177ELF", 4) == 0 || strncmp(code, "\x50\xed\x55\xba", 4) == 0)
		return CUDA_ERROR_NO_BINARY_FOR_GPU;
	Library *l = NEW(Library, NULL);
	const char *problem = ptx_read(l, code);
	if (problem) {
		object_end(&l->object);
		write_error_log(problem, options, values, count);
		return CUDA_ERROR_INVALID_PTX;
	}
	*library = HANDLE(l);
	return CUDA_SUCCESS;
}

CUresult cuLibraryUnload(CUlibrary library) {
	ENTER_RELEASE();
	USE(Library, l, library);
	EACH_IN(Variable, v, l)
		for (int i = 0; i < device_count; i++)
			if (v->memory[i])
				memory_release(v->memory[i]);
	object_end(&l->object);
	return released(NULL);
}

typedef struct { Object object; } Module;

CUresult cuLibraryGetModule(CUmodule *module, CUlibrary library) {
	ENTER();
	CURRENT(c);
	USE(Library, l, library);
	*module = HANDLE(NEW_PART(Module, c, &l->object));
	return CUDA_SUCCESS;
}

// Code is loaded lazily, so code for a newer GPU fails when a device first needs it.
static CUresult load_on(const Object *part, const Device *d) {
	int capability = 10 * ATTRIBUTE(d, COMPUTE_CAPABILITY_MAJOR) + ATTRIBUTE(d, COMPUTE_CAPABILITY_MINOR);
	return ((const Library *)part->parent)->target > capability ? CUDA_ERROR_NO_BINARY_FOR_GPU : CUDA_SUCCESS;
}

CUresult cuLibraryGetKernel(CUkernel *kernel, CUlibrary library, const char *name) {
	ENTER();
	USE(Library, l, library);
	EACH_IN(Kernel, k, l) {
		if (strcmp(k->name, name) == 0) {
			*kernel = HANDLE(k);
			return CUDA_SUCCESS;
		}
	}
	return CUDA_ERROR_NOT_FOUND;
}

static CUresult get_variable(CUdeviceptr *address, size_t *size, CUlibrary library, const char *name, bool managed) {
	CURRENT(c);
	USE(Library, l, library);
	EACH_IN(Variable, v, l) {
		if (strcmp(v->name, name) != 0 || (managed && !v->managed))
			continue;
		TRY(load_on(&v->object, c->device));
		Memory **m = &v->memory[v->managed ? 0 : c->device->ordinal];
		if (!*m) {
			TRY(memory_new(m, v->managed ? MANAGED_MEMORY : DEVICE_MEMORY, c->device, v->size));
			(*m)->object.parent = &l->object;
			(*m)->object.owned = false;
			memset((*m)->base, 0, v->size);
		}
		if (address)
			*address = (uintptr_t)(*m)->base;
		if (size)
			*size = v->size;
		return CUDA_SUCCESS;
	}
	return CUDA_ERROR_NOT_FOUND;
}

CUresult cuLibraryGetGlobal(CUdeviceptr *address, size_t *size, CUlibrary library, const char *name) {
	ENTER();
	return get_variable(address, size, library, name, false);
}

CUresult cuLibraryGetManaged(CUdeviceptr *address, size_t *size, CUlibrary library, const char *name) {
	ENTER();
	return get_variable(address, size, library, name, true);
}

CUresult kernel_find(Kernel **kernel, CUfunction handle, Context *c) {
	if (object_is("Function", (uintptr_t)handle)) {
		USE(Function, f, handle);
		if (f->object.context != c)
			return violation(CUDA_ERROR_INVALID_HANDLE, "the function belongs to another context");
		*kernel = f->kernel;
		return CUDA_SUCCESS;
	}
	USE(Kernel, k, handle);
	*kernel = k;
	return load_on(&k->object, c->device);
}

CUresult cuKernelGetFunction(CUfunction *function, CUkernel kernel) {
	ENTER();
	CURRENT(c);
	USE(Kernel, k, kernel);
	TRY(load_on(&k->object, c->device));
	EACH(Function, f) {
		if (f->kernel == k && f->object.context == c) {
			*function = HANDLE(f);
			return CUDA_SUCCESS;
		}
	}
	Function *f = NEW_PART(Function, c, &k->object);
	f->kernel = k;
	*function = HANDLE(f);
	return CUDA_SUCCESS;
}

CUresult cuKernelGetAttribute(int *value, CUfunction_attribute attribute, CUkernel kernel, CUdevice device) {
	ENTER();
	USE(Kernel, k, kernel);
	DEVICE(d, device);
	TRY(load_on(&k->object, d));
#if SINCE(13, 3)
	if (attribute == 16) { // device node updates, which the headers are too old to name
		*value = 1;
		return CUDA_SUCCESS;
	}
#endif
	REQUIRE(attribute < CU_FUNC_ATTRIBUTE_MAX);
	*value = k->attributes[device][attribute];
	return CUDA_SUCCESS;
}

CUresult cuKernelSetAttribute(CUfunction_attribute attribute, int value, CUkernel kernel, CUdevice device) {
	ENTER();
	USE(Kernel, k, kernel);
	DEVICE(d, device);
	TRY(load_on(&k->object, d));
	note("attribute=%d value=%d device=%d", attribute, value, device);
	REQUIRE(attribute >= CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES && attribute < CU_FUNC_ATTRIBUTE_MAX &&
		attribute != CU_FUNC_ATTRIBUTE_CLUSTER_SIZE_MUST_BE_SET);
	if (attribute == CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES)
		REQUIRE(value >= 0 && value <= ATTRIBUTE(d, MAX_SHARED_MEMORY_PER_BLOCK_OPTIN));
	if (attribute == CU_FUNC_ATTRIBUTE_PREFERRED_SHARED_MEMORY_CARVEOUT)
		REQUIRE(value >= -1 && value <= 100);
	k->attributes[device][attribute] = value;
	return CUDA_SUCCESS;
}

CUresult cuKernelSetCacheConfig(CUkernel kernel, CUfunc_cache config, CUdevice device) {
	ENTER();
	USE(Kernel, k, kernel);
	DEVICE(d, device);
	note("config=%d device=%d", config, device);
	REQUIRE(config <= CU_FUNC_CACHE_PREFER_EQUAL);
	return CUDA_SUCCESS;
}

#if SINCE(12, 3)
CUresult cuKernelGetName(const char **name, CUkernel kernel) {
	ENTER();
	USE(Kernel, k, kernel);
	*name = k->name;
	return CUDA_SUCCESS;
}
#endif

#if SINCE(12, 4)
CUresult cuLibraryGetKernelCount(unsigned *count, CUlibrary library) {
	ENTER();
	USE(Library, l, library);
	*count = 0;
	EACH_IN(Kernel, k, l)
		++*count;
	return CUDA_SUCCESS;
}

CUresult cuLibraryEnumerateKernels(CUkernel *kernels, unsigned room, CUlibrary library) {
	ENTER();
	USE(Library, l, library);
	REQUIRE(kernels);
	unsigned count = 0;
	EACH_IN(Kernel, k, l)
		if (count < room)
			kernels[count++] = HANDLE(k);
	return CUDA_SUCCESS;
}

CUresult cuKernelGetParamInfo(CUkernel kernel, size_t index, size_t *offset, size_t *size) {
	ENTER();
	CURRENT(c);
	USE(Kernel, k, kernel);
	TRY(load_on(&k->object, c->device));
	REQUIRE(index < k->param_count);
	*offset = k->params[index].offset;
	if (size)
		*size = k->params[index].size;
	return CUDA_SUCCESS;
}
#endif

#if SINCE(13, 2)
CUresult cuKernelGetParamCount(CUkernel kernel, size_t *count) {
	ENTER();
	CURRENT(c);
	USE(Kernel, k, kernel);
	TRY(load_on(&k->object, c->device));
	*count = k->param_count;
	return CUDA_SUCCESS;
}
#endif

#if SINCE(12, 5)
CUresult cuKernelGetLibrary(CUlibrary *library, CUkernel kernel) {
	ENTER();
	USE(Kernel, k, kernel);
	*library = (CUlibrary)k->object.parent->handle;
	return CUDA_SUCCESS;
}
#endif
