//! What a site's administrator does: settings files, a staged install, module files.

use crate::support::build::{self, installed, need, shell, system};
use crate::support::machine::Machine;
use crate::support::run::{Run, Target};
use offblas::config::Mode;

const SITE: &str = "etc/offblas/config.toml";
const USER: &str = "home/.config/offblas/config.toml";
/// Under it, the first two products of [`products`] stay and the third goes.
const CLEAN: &str = "mode = \"threshold\"\nbackend = \"cuda\"\ndgemm_thresh = 2500\n";

fn products() -> Run {
    Run::scenario("product:5 product:49 product:50").with(Target::Cuda)
}

fn with_file(run: Run, contents: impl AsRef<[u8]>) -> Run {
    run.file("c.toml", contents).env("OFFBLAS_CONFIG", "c.toml")
}

fn on(machine: &Machine, run: Run) -> Run {
    run.env("OFFBLAS_SYSROOT", machine.root()).env("HOME", format!("{}/home", machine.root()))
}

#[test]
#[ignore = "needs tests/setup"]
fn a_file_as_people_save_it_means_the_same() {
    for text in [
        CLEAN.into(),
        format!("\u{feff}{}", CLEAN.replace('\n', "\r\n")),
        "# für alle\nMode='Thresh' # tuned\n\n  backend = \" CUDA \"\nOFFBLAS_DGEMM_THRESH = \"50x50\"".into(),
        CLEAN.replace("2500", "2.5e3") + "device = [0]\nlearn = false\nskip = ['sgemm', 'lapack']\nmemory = '1 GiB'",
        CLEAN.replace("2500", "\"2,500\"") + "device = 0\nlearn = 0\nreport = ''",
    ] {
        assert_eq!(with_file(products(), &text).ok().counts("dgemm"), [2, 1, 0], "{text}");
    }
}

#[test]
#[ignore = "needs tests/setup"]
fn a_wrong_file_gets_one_message_with_its_line_and_offloads_nothing() {
    for (line, cause) in [
        ("verify = maybe", "not TOML"),
        ("verify = 'maybe'\nlearn = 2", "verify = \"maybe\": expected 1"),
        ("sgemm_thresh = 4.000", "expected a whole number"),
        ("memory = 80000", "with its unit"),
        ("skp = 'dgemm'", "did you mean skip?"),
        ("[programs.a]\nmode = 'never'", "[program.NAME]"),
        ("program.other.mode = 'nevr'", "expected never"),
    ] {
        let run = || with_file(products(), format!("{CLEAN}{line}").replace('\n', "\r\n"));
        assert_eq!(run().warns(&["c.toml, line 4: ", cause]).counts("dgemm"), [3, 0, 0]);
        run().env("OFFBLAS_STRICT", 1).exits(1).says(&["line 4"]);
    }
    let utf16: Vec<_> = format!("\u{feff}{CLEAN}").encode_utf16().flat_map(u16::to_le_bytes).collect();
    assert_eq!(with_file(products(), utf16).warns(&["c.toml, line 1"]).counts("dgemm"), [3, 0, 0]);
    for (path, cause) in [("missing.toml", "No such file"), (".", "directory"), ("/dev/zero", "larger than")] {
        let run = products().on(Target::Cuda).env("OFFBLAS_CONFIG", path);
        assert_eq!(run.warns(&[path, cause]).counts("dgemm"), [3, 0, 0]);
    }
}

#[test]
#[ignore = "needs tests/setup"]
fn variables_win_over_the_users_file_and_that_over_the_sites() {
    let site = || Machine::new().file(SITE, CLEAN);
    let both = site().file(USER, "dgemm_thresh = 100").file("xdg/offblas/config.toml", "dgemm_thresh = 1");
    let offloaded =
        |machine: &Machine, variables: &str| on(machine, products()).envs(variables).ok().counts("dgemm")[1];
    assert_eq!(offloaded(&site(), ""), 1);
    let elsewhere = format!("XDG_CONFIG_HOME={}/xdg", both.root());
    let variables = ["", &elsewhere, "BLIS_OFFLOAD_DGEMM_THRESH=1e6", "OFFBLAS_MODE=always", "OFFBLAS_CONFIG=none"];
    assert_eq!(variables.map(|variables| offloaded(&both, variables)), [2, 3, 0, 3, 0]);
    assert_eq!(with_file(on(&both, products()), "mode = 'never'").ok().counts("dgemm")[1], 0);
}

#[test]
#[ignore = "needs tests/setup"]
fn a_table_applies_to_its_program_also_under_run_whose_default_comes_last() {
    let file = "backend = 'cuda'
        [program.solver3.1]\nmode = 'always'\nreport = '~/solver.json'
        [program.alias]\nmode = 'never'\nreport = 'alias.json'
        [program.other]\nreport = 'other.json'";
    let script = "cp $S solver3.1; cp $S other; ln -s solver3.1 alias; ln -s solver3.1 link
        ./solver3.1 product:50; ./link product:50; ./alias product:50; ./other product:50";
    let run = Run::command("run -q sh -c").arg(script).env("S", build::scenarios()).path(&system("blas"));
    let ended = with_file(run.with(Target::Cuda), file).ok();
    let [solver, alias, other] = ["solver.json", "alias.json", "other.json"].map(|name| ended.json_file(name));
    assert_eq!([&solver["mode"], &alias["mode"], &other["mode"]], ["always", "never", "auto"]);
    assert_eq!((&solver["routines"]["dgemm"]["device"], &solver["program"]), (&2.into(), &"solver3.1".into()));
}

#[test]
#[ignore = "needs tests/setup"]
fn the_file_and_the_journal_fit_a_small_stack() {
    let run = Run::command(&format!("run -q --report report.json {} threads:1:1:32768", build::scenarios()));
    let file = format!("{CLEAN}skip = ['sgemm']\nprogram = {{ a = {{ device = [0, 1] }} }}");
    assert_eq!(with_file(run.path(&system("blas")).with(Target::Cuda), file).ok().counts("dgemm"), [0, 1, 0]);
}

#[test]
#[ignore = "needs tests/setup"]
fn deep_nesting_is_refused_on_a_small_stack() {
    let nested = |open: &str, close: &str| format!("skip = {}1{}", open.repeat(79), close.repeat(79));
    let dotted = format!("program{} = 1", ".a".repeat(79));
    for line in [nested("[", "]"), nested("{a=", "}"), format!("[{}]", &dotted[..150]), dotted] {
        let run = with_file(Run::scenario("threads:1:1:32768"), format!("{CLEAN}{line}"));
        assert_eq!(run.warns(&["c.toml, line 4", "nested more deeply"]).counts("dgemm"), [1, 0, 0]);
    }
}

#[test]
#[ignore = "needs tests/setup"]
fn an_odd_prefix_stays_one_path_for_pkg_config() {
    let stage = tempfile::tempdir().unwrap();
    let prefix = "/opt/Mary's #1 \"a\\b\"";
    Run::command("install --prefix").arg(prefix).env("DESTDIR", stage.path().display()).ok();
    let script =
        "cp opt/*/lib/pkgconfig/offblas.pc .; eval \"printf '%s\\n' $(pkg-config --cflags --libs-only-L offblas.pc)\"";
    let flags = shell(stage.path().to_str().unwrap(), script);
    assert_eq!(flags, format!("-I{prefix}/include\n-L{prefix}/lib/offblas\n-L{prefix}/lib\n"));
}

#[test]
fn a_set_uid_program_reads_no_file() {
    let (program, machine) = (build::program("set_uid.c", "-rdynamic"), Machine::new().file(SITE, CLEAN));
    let mode = |run: Run| Mode::ALL[run.ok().stdout.trim().parse::<usize>().unwrap()];
    for (argument, expected) in [("", Mode::Threshold), ("set-uid", Mode::Never)] {
        let run = || Run::new(&program, argument);
        assert_eq!([mode(on(&machine, run())), mode(with_file(run(), CLEAN))], [expected; 2]);
    }
}

#[test]
fn doctor_shows_each_setting_with_where_it_came_from() {
    let machine = Machine::new()
        .file(SITE, "mode = 'auto'\nskip = 'dtrsm'\n[program.vasp]\ndgetrf_thresh = '10x10'")
        .file(USER, "\nmode = 'threshold'")
        .file("conda/lib/libblas.so.3", "");
    let doctor = |options: &str| on(&machine, Run::command(&format!("doctor {options}"))).env("OFFBLAS_KEEP", "yes");
    let (root, found) = (machine.root(), doctor("--json --program /opt/bin/vasp").ok().json());
    for (name, value, source) in [
        ("mode", "threshold", format!("{root}/{USER}, line 2")),
        ("skip", "dtrsm", format!("{root}/{SITE}, line 2")),
        ("dgetrf_threshold", "100", format!("{root}/{SITE}, line 4")),
        ("keep", "true", "OFFBLAS_KEEP".into()),
        ("verify", "false", "default".into()),
    ] {
        assert_eq!([&found["settings"][name], &found["sources"][name]], [value, &source]);
    }
    let text = doctor("").env("CONDA_PREFIX", format!("{root}/conda")).ok().stdout;
    let parts = ["config.toml, line 2", "has tables for vasp", "Keeping:", "never our libblas.so.3"];
    assert!(parts.iter().all(|part| text.contains(part)) && !text.contains("dgetrf_thresh"), "{text}");
}

#[test]
#[ignore = "needs tests/setup"]
fn doctor_names_the_solver_or_the_cure() {
    let solver = |run: Run| run.env("OFFBLAS_BACKEND", "cuda").ok().json()["solver"].take();
    let found = solver(Run::command("doctor --json").with_solver(Target::Cuda));
    assert!(found["file"].as_str().unwrap().contains("libcusolver"), "{found}");
    let missing = solver(Run::command("doctor --json").with(Target::Cuda));
    assert!(missing["cure"].as_str().unwrap().contains("cuSOLVER"), "{missing}");
}

#[test]
fn run_has_flags_to_skip_and_to_keep() {
    let run = Run::command("run -q --keep --skip dtrsm,lapack sh -c").arg("echo $OFFBLAS_KEEP $OFFBLAS_SKIP");
    assert_eq!(run.ok().stdout, "1 dtrsm,lapack\n");
    Run::command("run --skip dgemmm true").exits(2).says(&["dgemmm", "lapack"]);
}

#[test]
#[ignore = "needs tests/setup"]
fn a_staged_install_with_its_bridge_serves_a_user_who_has_built_nothing() {
    let folder = tempfile::tempdir().unwrap();
    let (root, oneapi) = (folder.path().to_str().unwrap(), build::dependency("oneapi"));
    let script = format!(
        "export DESTDIR=$PWD/stage XDG_CACHE_HOME=$PWD/cache
         {0} install --prefix $PWD/opt >/dev/null; {0} setup oneapi --root {oneapi} --prefix $PWD/opt >/dev/null
         ls; grep -rlF $DESTDIR stage || true; mv stage$PWD/opt opt; find stage ! -type d",
        build::COMMAND
    );
    assert_eq!(shell(root, &script), "stage\n");
    let run = Run::bare(&format!("{root}/opt/bin/offblas"), &format!("run -q {} product:50", build::scenarios()));
    let driver = format!("{oneapi}/lib/libintelocl.so");
    let run = run.env("OCL_ICD_FILENAMES", &driver).env("OCL_ICD_VENDORS", &driver).path(&system("blas"));
    let ended = with_file(run, CLEAN.replace("cuda", "oneapi") + "report = 'report.json'").ok();
    assert_eq!(ended.counts("dgemm"), [0, 1, 0]);
}

/// Runs `script` in a shell that has Lmod's `module`, and the modules of `prefix`.
fn with_modules(prefix: &str, script: &str) -> Run {
    let lmod = need("/usr/share/lmod/lmod/libexec/lmod", "Lmod");
    let script = format!("module() {{ eval \"$({lmod} bash \"$@\")\"; }}; {script}");
    Run::bare("bash", "-ec").arg(&script).env("MODULEPATH", format!("{prefix}/share/modulefiles"))
}

#[test]
#[ignore = "needs tests/setup"]
fn lmod_loads_the_command_or_the_preload_and_the_sites_file_still_counts() {
    let prefix = installed();
    let ended = with_modules(&prefix, "module load offblas; offblas path; echo $LD_PRELOAD.").ok();
    assert_eq!(ended.stdout, format!("{prefix}/lib/liboffblas.so\n.\n"));

    let script = "module load offblas-preload; $S product:50; module unload offblas-preload; echo $LD_PRELOAD.";
    let run = || with_modules(&prefix, script).env("S", build::scenarios()).env("OFFBLAS_REPORT", "report.json");
    assert_eq!(run().ok().report()["mode"], "auto");
    let ended = with_file(run().with(Target::Cuda), CLEAN).ok();
    assert_eq!((ended.counts("dgemm"), ended.stdout.as_str()), ([0, 1, 0], ".\n"));
}

#[test]
#[ignore = "needs tests/setup"]
fn an_odd_prefix_stays_text_in_the_module_file() {
    let folder = tempfile::tempdir().unwrap();
    let prefix = format!("{}/a [exit] $b {{c", folder.path().display());
    Run::command("install --prefix").arg(&prefix).ok();
    let text =
        shell(&prefix, "ls share/modulefiles; (sed -n /^set/p share/modulefiles/*/*; echo 'puts $prefix') | tclsh");
    assert_eq!(text, format!("offblas\n{prefix}\n"));
}

#[test]
#[ignore = "needs tests/setup"]
fn a_program_with_an_rpath_as_condas_have_passes_the_drop_in_by_but_not_the_preload() {
    let flags =
        format!("{} -lm -pthread -Wl,--disable-new-dtags,-rpath,{}", system("blas/libblas.so.3"), system("blas"));
    let run = || Run::new(&build::program("scenarios.c", &flags), "product:50").on(Target::Cuda);
    assert_eq!(run().unset("LD_PRELOAD").path(&(installed() + "/lib/offblas")).ok().run.read("report.json"), None);
    run().ok().offloaded("dgemm");
}
