//! The entry stub and the trampoline, for the System V ABI. Only `rax`, `r10` and `r11` are free.

/// How many integer arguments are passed in registers.
pub const WORD_REGISTERS: usize = 6;

/// Puts the output's area in `eax` and a bound on the inner dimension in `r10d`, from the low
/// halves of the sizes. An overflow goes the slow way.
#[rustfmt::skip]
macro_rules! sizes {
    (Fortran general)    => { sizes!("[rdx]" "[rcx]" "[r8]") };
    (Cblas general)      => { sizes!("ecx" "r8d" "r9d") };
    (Fortran symmetric)  => { sizes!("[rdx]" "[rcx]" "[rdx]" "[rcx]") };
    (Cblas symmetric)    => { sizes!("ecx" "r8d" "ecx" "r8d") };
    (Fortran rank_k)     => { sizes!("[rdx]" "[rdx]" "[rcx]") };
    (Cblas rank_k)       => { sizes!("ecx" "ecx" "r8d") };
    (Fortran triangular) => { sizes!("[r8]" "[r9]" "[r8]" "[r9]") };
    (Cblas triangular)   => { sizes!("r9d" "[rsp + 8]" "r9d" "[rsp + 8]") };
    (Fortran getrf)      => { sizes!("[rdi]" "[rsi]" "[rsi]") };
    (Fortran potrf)      => { sizes!("[rsi]" "[rsi]" "[rsi]") };
    (Fortran solve)      => { sizes!("[rsi]" "[rdx]" "[rsi]") };
    (Fortran gesv)       => { sizes!(+ "[rdi]" "[rsi]") };
    (Fortran posv)       => { sizes!(+ "[rsi]" "[rdx]") };
    (+ $n:literal $nrhs:literal) => { concat!("mov r10d, ", $n, "\n mov eax, ", $nrhs, "\n add eax, r10d\n imul eax, r10d\n") };
    ($rows:literal $cols:literal $inner:literal $($more:literal)?) => {
        concat!("mov r10d, ", $inner, $("\n add r10d, ", $more,)? "\n mov eax, ", $rows, "\n imul eax, ", $cols, "\n")
    };
}
pub(super) use sizes;

/// The whole path of a call that stays on the CPU: find the caller's binding, test the size, count,
/// and jump. No argument is touched and no frame is left, so the BLAS may throw or longjmp.
macro_rules! stub {
    ($symbol:expr, $convention:ident $gate:ident) => {{
        use $crate::abi::arch::sizes;
        $crate::abi::binding::assemble!(
            $symbol;
            ".cfi_startproc",
            "mov r11, [rip + {bindings} + 8 * {symbol}]",
            "2: test r11, r11",
            "jz 5f",
            "mov rax, [rsp]",
            "sub rax, [r11 + {first_caller}]",
            "cmp rax, [r11 + {caller_bytes}]",
            "jae 4f",
            "cmp byte ptr [r11 + {passage}], {counted}",
            "je 6f",
            "ja 3f",
            sizes!($convention $gate),
            "jo 5f",
            "cmp rax, [r11 + {gate}]",
            "jae 5f",
            "imul rax, r10",
            "cmp rax, [r11 + {gate} + 8]",
            "jae 5f",
            "6: mov r10, fs:0",
            "imul eax, r10d, {multiplier}",
            "shr eax, {shift}",
            "shl eax, 6",
            "add rax, [r11 + {cells}]",
            "cmp r10, [rax]",
            "jne 5f",
            "inc qword ptr [rax + 8]",
            "3: jmp [r11 + {target}]",
            "4: mov r11, [r11 + {next}]",
            "jmp 2b",
            "5: mov r10d, {symbol}",
            "jmp {trampoline}",
            ".cfi_endproc",
        )
    }};
}
pub(super) use stub;

/// Saves the arguments as a `Frame` and calls `dispatch` with the symbol in `r10`. Then restores
/// them and jumps where that says, or returns.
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
        "xor eax, eax",
        "test r11, r11",
        "jz 2f",
        "jmp r11",
        "2: ret",
        ".cfi_endproc",
        dispatch = sym super::dispatch::dispatch,
    )
}

/// What tells this thread from all others that are alive.
#[inline]
pub fn thread_pointer() -> usize {
    let pointer;
    // SAFETY: the first word of the thread's control block is its own address.
    unsafe { std::arch::asm!("mov {}, fs:0", out(reg) pointer, options(nostack, pure, readonly)) };
    pointer
}
