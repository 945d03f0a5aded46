"""Reads what the tests need from a SPIR-V module."""

import numpy as np

INT, FLOAT, VECTOR, MATRIX, ARRAY, STRUCT, POINTER = 21, 22, 23, 24, 28, 30, 32
BOOL, CONSTANT, CALL, VARIABLE = 20, 43, 57, 59
CAPABILITY, VARIABLE_POINTERS = 17, {4441, 4442}
FUNCTION_STORAGE = 7


def instructions(binary):
    words, at = np.frombuffer(binary, "<u4").tolist(), 5
    while at < len(words):
        length, opcode = divmod(words[at], 1 << 16)
        yield opcode, words[at + 1 : at + length]
        at += length


def local_bytes(binary):
    """The size of all its functions' variables, which must not be cooperative matrices."""
    sizes, constants, total = {}, {}, 0
    for opcode, operands in instructions(binary):
        if opcode in (BOOL, INT, FLOAT):
            sizes[operands[0]] = 4 if opcode == BOOL else operands[1] // 8
        elif opcode in (VECTOR, MATRIX):
            sizes[operands[0]] = sizes[operands[1]] * operands[2]
        elif opcode == ARRAY:
            sizes[operands[0]] = sizes[operands[1]] * constants[operands[2]]
        elif opcode == STRUCT:
            sizes[operands[0]] = sum(sizes.get(member, 0) for member in operands[1:])
        elif opcode == POINTER:
            sizes[operands[0]] = sizes.get(operands[2], 0)
        elif opcode == CONSTANT:
            constants[operands[1]] = operands[2]
        elif opcode == VARIABLE and operands[2] == FUNCTION_STORAGE:
            total += sizes[operands[0]]
    return total


def keeps_buffers_in_variables(binary):
    """That is valid, but NVIDIA's driver then reads the wrong memory."""
    needs = {operands[0] for opcode, operands in instructions(binary) if opcode == CAPABILITY}
    return bool(needs & VARIABLE_POINTERS)


def has_calls(binary):
    return any(opcode == CALL for opcode, _ in instructions(binary))
