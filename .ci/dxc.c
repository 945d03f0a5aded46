// A `dxc` command for dxcompiler.dll, for with-dxc: dxc OPTIONS... -Fo OUTPUT SOURCE

#include <stdio.h>
#include <windows.h>

static const GUID kCompilerClass = {0x73e22d93, 0xe6ce, 0x47f3, {0xb5, 0xbf, 0xf0, 0x66, 0x4f, 0x39, 0xc1, 0xb0}};
static const GUID kCompiler3 = {0x228b4687, 0x5a6a, 0x4730, {0x90, 0x0c, 0x97, 0x02, 0xb2, 0x20, 0x3f, 0x54}};
static const GUID kResult = {0x58346cda, 0xdde7, 0x4497, {0x94, 0x61, 0x6f, 0x87, 0xaf, 0x5e, 0x06, 0x59}};

// The start of each interface's table of methods, after the three of IUnknown.
typedef struct { void *unknown[3]; void *(*data)(void *); size_t (*size)(void *); } *Blob;
typedef struct { void *unknown[3]; HRESULT (*status)(void *, HRESULT *), (*code)(void *, Blob **), (*errors)(void *, Blob **); } *Result;
typedef struct { const void *data; size_t size; UINT encoding; } Source;
typedef struct { void *unknown[3]; HRESULT (*compile)(void *, Source *, wchar_t **, UINT, void *, const GUID *, Result **); } *Compiler;

static void require(int condition, const char *failure)
{
    if (condition)
        return;
    fprintf(stderr, "dxc: %s\n", failure);
    exit(1);
}

static Source readSource(const wchar_t *path)
{
    FILE *file = _wfopen(path, L"rb");
    require(file && fseek(file, 0, SEEK_END) == 0, "cannot read the source");
    size_t size = ftell(file);
    void *data = malloc(size);
    rewind(file);
    return (Source){data, fread(data, 1, size, file), CP_UTF8};
}

static int writeBlob(Blob *blob, FILE *file)
{
    size_t size = (*blob)->size(blob);
    return file && fwrite((*blob)->data(blob), 1, size, file) == size && fflush(file) == 0;
}

int wmain(int count, wchar_t **arguments)
{
    require(count >= 4 && wcscmp(arguments[count - 3], L"-Fo") == 0, "the last arguments must be -Fo OUTPUT SOURCE");
    HRESULT (*create)(const GUID *, const GUID *, Compiler **) =
        (void *)GetProcAddress(LoadLibraryA("dxcompiler.dll"), "DxcCreateInstance");
    Compiler *compiler;
    require(create && SUCCEEDED(create(&kCompilerClass, &kCompiler3, &compiler)), "cannot load dxcompiler.dll");

    Source source = readSource(arguments[count - 1]);
    Result *result;
    HRESULT status = (*compiler)->compile(compiler, &source, arguments + 1, count - 4, NULL, &kResult, &result);
    require(SUCCEEDED(status), "the compiler did not run");
    Blob *errors = NULL, *code = NULL;
    if (SUCCEEDED((*result)->errors(result, &errors)) && errors)
        writeBlob(errors, stderr);
    require(SUCCEEDED((*result)->status(result, &status)) && SUCCEEDED(status), "the source did not compile");
    require(SUCCEEDED((*result)->code(result, &code)) && writeBlob(code, _wfopen(arguments[count - 2], L"wb")),
            "cannot write the output");
    return 0;
}
