use super::*;

const PYTHON: &str = "from ..net import pool as p, retry\nLIMIT = 5\n\nclass Cart(Base):\n    @cached\n    def total(self, rate):\n        \"\"\"Adds\n        up.\"\"\"\n        if rate:\n            log('a b\\n', rate)\n        return add(self.items) * rate\n";
const RUST: &str = "use crate::net::{pool, retry as r};\nstruct Cart;\nimpl<T> Base for Cart<T> {\n    /// Adds up.\n    #[inline]\n    fn total(&self) -> u8 { self.add::<u8>(1, 2) }\n}\n#[cfg(test)]\nmod tests { fn check() {} }\n";

fn fingerprint(path: &str, text: &str, name: &str) -> u64 {
    Outline::of(path, text).symbol(name).unwrap().fingerprint
}

#[test]
fn each_language_gives_its_symbols_calls_bases_and_imports() {
    let script = "import {a} from './pool';\nexport class Cart extends Base { total() { return this.add(1); } }\nconst free = () => 1;\n";
    for (path, text, symbols, imports) in [
        ("a.py", PYTHON, "LIMIT Cart Cart.total", "./../net/pool ./../net/retry"),
        ("a.rs", RUST, "Cart Cart Cart.total tests tests.check", "net/pool net/retry"),
        ("a.js", script, "Cart Cart.total free", "./pool"),
        ("a.ts", script, "Cart Cart.total free", "./pool"),
        ("a.tsx", script, "Cart Cart.total free", "./pool"),
        (
            "a.go",
            "package a\nimport \"x.io/net/pool\"\ntype Cart interface { Base }\nfunc (c *Cart) total() int { return c.add(1) }\n",
            "Cart Cart.total",
            "x.io/net/pool",
        ),
        (
            "A.java",
            "import net.Pool;\nclass Cart extends Base { int total() { return add(1); } }\n",
            "Cart Cart.total",
            "net/Pool",
        ),
        (
            "a.c",
            "#include \"net/pool.h\"\nstruct Cart { int n; };\nstatic int *total(struct Cart *c) { return add(c); }\n",
            "Cart total",
            "net/pool.h",
        ),
    ] {
        let outline = Outline::of(path, text);
        let names: Vec<_> = outline.symbols[1..].iter().map(|symbol| &*symbol.name).collect();
        assert_eq!(
            (&*names.join(" "), &*outline.imports.join(" "), outline.is_broken),
            (symbols, imports, false),
            "{path}"
        );
        let total = outline.symbols.iter().find(|symbol| symbol.answers_to("total")).unwrap();
        assert!(total.calls.contains(&name_term("add")), "{path}");
        assert!(
            path == "a.c"
                || outline.symbols.iter().any(|symbol| symbol.bases.contains(&name_term("Base"))),
            "{path}"
        );
    }
    let outline = Outline::of("a.rs", RUST);
    assert_eq!(
        ["Cart.total", "tests.check"].map(|name| outline.symbol(name).unwrap().is_test),
        [false, true]
    );
    assert_eq!(outline.symbol("Cart.total").unwrap().lines, [4, 6]);
}

#[test]
fn a_fingerprint_changes_with_the_code_and_not_with_its_layout() {
    let script = "class Cart { total(a) { return add('x', a); } }";
    for (path, text, from, to, is_change) in [
        ("a.py", PYTHON, "(self, rate)", "(\n        self,\n        rate,  # why\n    )", false),
        ("a.py", PYTHON, "'a b\\n'", "\"a b\\n\"", false),
        ("a.py", PYTHON, "add(self.items) * rate", "(\n add(self.items)\n * rate)", false),
        ("a.py", PYTHON, "Adds\n        up", "Adds up", false),
        ("a.py", PYTHON, "    @cached", "    x = 1\n    # New.\n    @cached", false),
        ("a.py", PYTHON, "'a b", "'a  b", true),
        ("a.py", PYTHON, "'a b", "r'a b", true),
        ("a.py", PYTHON, "        return", "            return", true),
        ("a.py", PYTHON, "@cached", "@static", true),
        ("a.py", PYTHON, "* rate", "* (rate,)", true),
        ("a.py", "class Cart:\n def total(s): s.total()", "s.total", "s.sum", true),
        ("a.rs", RUST, "(1, 2)", "(\n1,\n2,\n)", false),
        ("a.rs", RUST, "Adds up", "Sums", false),
        ("a.rs", RUST, "2) }", "2); }", true),
        ("a.rs", RUST, "#[inline]", "", true),
        ("a.js", script, "'x', a);", "\"x\", a)", false),
        ("a.js", script, "'x'", "'y'", true),
    ] {
        assert!(text.contains(from));
        let changed = fingerprint(path, text, "Cart.total")
            != fingerprint(path, &text.replace(from, to), "Cart.total");
        assert_eq!(changed, is_change, "{from:?} to {to:?}");
    }
    assert_eq!(
        fingerprint("a.py", PYTHON, "Cart.total"),
        fingerprint("a.py", &PYTHON.replace("total", "sum"), "Cart.sum")
    );
}

#[test]
fn a_change_that_hides_in_a_name_a_count_or_a_macro_is_seen() {
    for (path, [before, after], [old, new]) in [
        ("a.py", ["def read(p): p.read()", "def write(p): p.write()"], ["read", "write"]),
        ("a.go", ["const (\nA = iota\nB\n)", "const (\nA = iota\nX\nB\n)"], ["B", "B"]),
        ("a.c", ["#define S \"a  b\"\n", "#define S \"a b\"\n"], ["S", "S"]),
    ] {
        assert_ne!(fingerprint(path, before, old), fingerprint(path, after, new), "{path}");
    }
}

/// If a new grammar moves these, every stored note would turn stale.
#[test]
fn stored_fingerprints_still_match() {
    assert_eq!(
        [("a.py", PYTHON), ("a.rs", RUST)].map(|(path, text)| fingerprint(
            path,
            text,
            "Cart.total"
        )),
        [2_122_219_578_251_104_736, 5_545_271_480_299_243_697]
    );
}

#[test]
fn broken_and_deeply_nested_code_is_read_as_far_as_it_goes() {
    let outline =
        Outline::of("a.py", &format!("def good():\n    pass\n\nx = {}\n", "[".repeat(20_000)));
    assert!(outline.is_broken && outline.words.terms().count() > 0);
    let deep = Outline::of("a.js", &format!("x = {}1{}", "[".repeat(50_000), "]".repeat(50_000)));
    assert_eq!(deep.lines, 1);
}

#[test]
fn a_path_tells_its_role() {
    for (role, paths) in [
        (Role::Source, "src/latest.rs pkg/testing/tools.py lib/a.rb"),
        (
            Role::Test,
            "tests/a.py a/b_test.go src/a.spec.ts src/test/java/A.java src/tests.rs conftest.py",
        ),
        (Role::Doc, "README.md docs/conf.py examples/a.rs"),
        (Role::Config, "Cargo.toml .github/ci.yml Makefile"),
        (Role::Other, "vendor/a.go a.min.js logo.svg"),
    ] {
        paths.split(' ').for_each(|path| assert_eq!(Role::of(path), role, "{path}"));
    }
}
