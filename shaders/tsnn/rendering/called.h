// Heads for long methods that should stay calls. HLSL inlines them all, since a call in DXIL cannot take a buffer.

#define CALLED_METHOD_WITH(Otherwise, Result, name, parameters, arguments)     \
    [noinline] Result name##Call parameters { return name##Body arguments; }   \
    [ForceInline] Result name parameters                                       \
    {                                                                          \
        __target_switch                                                        \
        {                                                                      \
        case spirv: return name##Call arguments;                               \
        case hlsl: return name##Body arguments;                                \
        default: return name##Otherwise arguments;                             \
        }                                                                      \
    }                                                                          \
    Result name##Body parameters

// For code that most rays never reach.
#define CALLED(Result, name, parameters, arguments) CALLED_METHOD_WITH(Call, Result, name, parameters, arguments)

// Inlined, each use would add its variables to the kernel's, and NVIDIA's Vulkan driver refuses a thread
// more than 16 KB. Other targets decide for themselves.
#define CALLED_IN_SPIRV(Result, name, parameters, arguments) CALLED_METHOD_WITH(Body, Result, name, parameters, arguments)
