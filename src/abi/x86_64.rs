//! The entry stub and the trampoline, for the System V ABI. Only `rax`, `r10` and `r11` are free.

use super::dispatch::dispatch;

/// Applies an instruction to the low half of the size in one of the argument words. With no such word, it is left out.
macro_rules! on_size {
    (Fortran, $instruction:literal, $word:literal) => {
        $crate::abi::arch::on_size!(@among "[rdi], [rsi], [rdx], [rcx], [r8], [r9]", $instruction, $word)
    };
    (Cblas, $instruction:literal, $word:literal) => {
        $crate::abi::arch::on_size!(@among "edi, esi, edx, ecx, r8d, r9d, [rsp+8]", $instruction, $word)
    };
    (@among $places:literal, $instruction:literal, $word:literal) => {
        concat!(
            ".set .Lword, 0\n",
            ".irp place, ", $places, "\n",
            ".if ", $word, " != {absent} && ", $word, " == .Lword\n",
            $instruction, ", \\place\n",
            ".endif\n",
            ".set .Lword, .Lword + 1\n",
            ".endr\n",
        )
    };
}
pub(super) use on_size;

/// Puts a bound on the output's area in `eax`, and one on the inner dimension in `r10d`. An overflow goes the slow way.
macro_rules! sizes {
    ($convention:ident) => {
        concat!(
            $crate::abi::arch::on_size!($convention, "mov r10d", "{inner}"),
            $crate::abi::arch::on_size!($convention, "add r10d", "{inner_plus}"),
            $crate::abi::arch::on_size!($convention, "mov eax", "{rows}"),
            $crate::abi::arch::on_size!($convention, "add eax", "{rows_plus}"),
            $crate::abi::arch::on_size!($convention, "imul eax", "{cols}"),
        )
    };
}
pub(super) use sizes;

/// The whole path of a call that stays on the CPU: find the caller's binding, test the size, count,
/// and jump. No argument is touched and no frame is left, so the BLAS may throw or longjmp.
macro_rules! stub {
    ($convention:ident) => {
        concat!(
            // The shortest path then lies in one cache line.
            ".p2align 6\n",
            ".cfi_startproc\n",
            "mov r11, [rip + {bindings} + 8 * {symbol}]\n",
            "2: test r11, r11\n",
            "jz 5f\n",
            "mov rax, [rsp]\n",
            "sub rax, [r11 + {first_caller}]\n",
            "cmp rax, [r11 + {ungated_bytes}]\n",
            "jae 7f\n",
            "mov r10, fs:0\n",
            "cmp r10, [r11 + {first_thread}]\n",
            "jne 6f\n",
            "inc qword ptr [r11 + {first_threads_calls}]\n",
            "jmp [r11 + {target}]\n",
            "7: cmp rax, [r11 + {gated_bytes}]\n",
            "jae 4f\n",
            $crate::abi::arch::sizes!($convention),
            "jo 5f\n",
            "cmp rax, [r11 + {area_limit}]\n",
            "jae 5f\n",
            "imul rax, r10\n",
            "cmp rax, [r11 + {work_limit}]\n",
            "jae 5f\n",
            "mov r10, fs:0\n",
            "6: imul eax, r10d, {multiplier}\n",
            "shr eax, {shift}\n",
            "shl eax, 6\n",
            "add rax, [r11 + {cells}]\n",
            "cmp r10, [rax]\n",
            "jne 5f\n",
            "inc qword ptr [rax + 8]\n",
            "3: jmp [r11 + {target}]\n",
            "4: cmp rax, [r11 + {caller_bytes}]\n",
            "jb 3b\n",
            "mov r11, [r11 + {next}]\n",
            "jmp 2b\n",
            "5: mov r10d, {symbol}\n",
            "jmp {trampoline}\n",
            ".cfi_endproc\n",
        )
    };
}
pub(super) use stub;

/// Saves the arguments as a `Frame` and calls `dispatch` with the symbol in `r10`. Then restores
/// them and jumps where that says, or returns its value.
#[unsafe(naked)]
pub extern "C" fn trampoline() {
    std::arch::naked_asm!(
        ".cfi_startproc",
        "sub rsp, 200",
        ".cfi_adjust_cfa_offset 200",
        ".set .Lslot, 0",
        ".irp reg, rdi, rsi, rdx, rcx, r8, r9",
        "mov [rsp + .Lslot], \\reg",
        ".set .Lslot, .Lslot + 8",
        ".endr",
        ".irp n, 0, 1, 2, 3, 4, 5, 6, 7",
        "movups [rsp + 48 + 16 * \\n], xmm\\n",
        ".endr",
        "lea rax, [rsp + 208]",
        "mov [rsp + 176], rax",
        "mov rax, [rsp + 200]",
        "mov [rsp + 184], rax",
        "mov rdi, r10",
        "mov rsi, rsp",
        "call {dispatch}",
        "mov r11, rax",
        "mov r10, rdx",
        ".set .Lslot, 0",
        ".irp reg, rdi, rsi, rdx, rcx, r8, r9",
        "mov \\reg, [rsp + .Lslot]",
        ".set .Lslot, .Lslot + 8",
        ".endr",
        ".irp n, 0, 1, 2, 3, 4, 5, 6, 7",
        "movups xmm\\n, [rsp + 48 + 16 * \\n]",
        ".endr",
        "add rsp, 200",
        ".cfi_adjust_cfa_offset -200",
        "mov rax, r10",
        "test r11, r11",
        "jz 2f",
        "jmp r11",
        "2: ret",
        ".cfi_endproc",
        dispatch = sym dispatch,
    )
}
