//! The names of CRuby's methods and of their classes.

use cairn_unwind_tables::mix;

use super::{
    super::{verifier::fresh, window::pointer},
    OWN_STATE,
    codes::{self, CLASS, FILE, NAME},
    structures::{fetched, member, with_layout, words},
};
use crate::{cpu::Cpu, ruby::RubyLayout};

/// The places in the walk's state of the class and the definition of the frame's method, or zeros.
pub const OWNER: usize = OWN_STATE + 1;
pub const DEFINITION: usize = OWN_STATE + 2;

/// From Ruby's public headers.
pub const TYPE_MASK: u64 = 0x1f;
pub const T_ARRAY: u64 = 7;
const T_CLASS: u64 = 2;
const T_MODULE: u64 = 3;
const T_STRING: u64 = 5;
const T_ICLASS: u64 = 0x1c;
/// An array with this flag has its items in itself, and a string has its text elsewhere.
const EMBEDDING: u64 = 1 << 13;

/// An ID below this is an operator's. Any other has its number above four bits of flags.
const OPERATORS: u64 = 1024;
/// Those of the flags that tell `@name` and `@@name` from a name that only Ruby itself can use.
const SCOPE_MASK: u64 = 0xe;
const SYMBOLS_PER_ARRAY: u64 = 512;
const MAX_VARIABLES: u64 = 64;

/// The array of arrays that has the name of each ID.
#[inline(always)]
pub fn symbols(cpu: &Cpu) -> u64 {
    pointer(fresh(&cpu.interpreter.address), 16)
}

/// The key of the noted method if `code` is zero, since it is written in C, and else of the body that has
/// been fetched. It is sent if need be.
///
/// A read costs as much as all else, and the frames of a stack have few classes and files.
#[inline(always)]
pub fn key_of(cpu: &mut Cpu, cpu_number: u32, code: u64, path: u64, is_method: bool) -> u64 {
    let owner = fresh(&cpu.interpreted.state[OWNER]);
    let subject = if code == 0 { fresh(&cpu.interpreted.state[DEFINITION]) } else { code };
    codes::once(cpu, subject ^ mix(0, owner), |cpu| {
        let name = match code {
            0 => read_c_name(cpu_number),
            _ => read_label(cpu_number, is_method.into()),
        };
        if name == 0 {
            return 0;
        }
        let key = mix(name, codes::once(cpu, owner, |_| read_owner(cpu_number)));
        let key = mix(key, codes::once(cpu, path, |_| read_path(cpu_number, path))) | 1;
        if !codes::is_sent(key) {
            read_owner(cpu_number);
            read_path(cpu_number, path);
            codes::send(cpu_number, key, 0, 0);
        }
        key
    })
}

/// Copies the name of the noted method. Returns its hash, or zero.
#[unsafe(no_mangle)]
#[inline(never)]
extern "C" fn read_c_name(cpu_number: u32) -> u64 {
    let Some((cpu, layout)) = with_layout::<RubyLayout>(cpu_number) else { return 0 };
    let id = pointer(cpu.interpreted.state[DEFINITION], layout.definition_name.into());
    let number = if id < OPERATORS { id } else { id >> 4 };
    let names = array_item(symbols(cpu), number / SYMBOLS_PER_ARRAY);
    read_ruby_string(cpu_number, array_item(names, number % SYMBOLS_PER_ARRAY * 2), NAME)
}

/// The same of the body that has been fetched.
#[unsafe(no_mangle)]
#[inline(never)]
extern "C" fn read_label(cpu_number: u32, is_method: u32) -> u64 {
    let Some((cpu, layout)) = with_layout::<RubyLayout>(cpu_number) else { return 0 };
    let label = fetched(cpu, layout.body_label);
    let name = read_ruby_string(cpu_number, label, NAME);
    if name != 0 || is_method != 0 {
        return name;
    }
    // The few labels that are constants of Ruby's file are not in a child's memory until it uses them.
    let length = pointer(label, 16) & 0xff;
    cpu.interpreted.code.head.first_line = length as u32;
    length
}

/// The same of a path. One that is not the real one comes in an array, with that or `nil` after it.
#[unsafe(no_mangle)]
#[inline(never)]
extern "C" fn read_path(cpu_number: u32, path: u64) -> u64 {
    let real = match array_item(path, 1) {
        0 => path,
        1..=8 => array_item(path, 0),
        real => real,
    };
    read_ruby_string(cpu_number, real, FILE)
}

/// The same of the noted method's class.
#[unsafe(no_mangle)]
#[inline(never)]
extern "C" fn read_owner(cpu_number: u32) -> u64 {
    let Some((cpu, layout)) = with_layout::<RubyLayout>(cpu_number) else { return 0 };
    let mut class = cpu.interpreted.state[OWNER];
    let [mut flags, module] = words(class);
    // It stands for a module among the ancestors of a class.
    if flags & TYPE_MASK == T_ICLASS {
        (class, flags) = (module, pointer(module, 0));
    }
    let is_singleton =
        flags & TYPE_MASK == T_CLASS && flags >> (layout.singleton_bit % 64) & 1 != 0;
    cpu.interpreted.code.head.is_singleton = is_singleton.into();
    if is_singleton {
        class = property(cpu_number, class, layout.class_attached.into(), 0);
        flags = pointer(class, 0);
    }
    let name = match flags & TYPE_MASK {
        T_CLASS | T_MODULE => property(cpu_number, class, layout.class_name.into(), 1),
        _ => 0,
    };
    let hash = read_ruby_string(cpu_number, name, CLASS);
    hash << (fresh(&cpu.interpreted.code.head.is_singleton) & 1)
}

/// The member of `class` at `offset`. Before 3.3 it is an instance variable: for a name, the string that
/// only Ruby itself can use, and otherwise the first.
#[unsafe(export_name = "ruby_class_property")]
#[inline(never)]
extern "C" fn property(cpu_number: u32, class: u64, offset: u64, is_name: u32) -> u64 {
    let Some((cpu, layout)) = with_layout::<RubyLayout>(cpu_number) else { return 0 };
    if layout.class_variables == 0 {
        return pointer(class, offset);
    }
    let variables = pointer(class, layout.class_variables.into());
    if layout.shapes == 0 {
        // An `st_table` has the count of its entries after five words.
        let [count, entries] =
            words(pointer(variables, layout.variables_table.into()).wrapping_add(40));
        for index in 0..MAX_VARIABLES {
            // The compiler would make one bound of the two, which the verifier cannot follow.
            if index >= fresh(&count) {
                break;
            }
            let value = in_entry(entries.wrapping_add(24 * index), is_name);
            if value != 0 {
                return value;
            }
        }
        return 0;
    }
    let machine = pointer(cpu.interpreter.address.wrapping_add_signed(layout.machine.into()), 0);
    let (shapes, mut shape) = (pointer(machine, layout.shapes.into()), pointer(class, 0) >> 32);
    for _ in 0..MAX_VARIABLES {
        let found = in_shape(shapes.wrapping_add(32 * shape), variables, is_name);
        if found & 1 == 0 {
            return found;
        }
        shape = found >> 32;
    }
    0
}

/// The value in an entry of a table, if that is the [`property`], or zero. One that has been deleted has no hash.
///
/// This and the next are functions so that the verifier checks them once, and not in each turn of a loop.
#[unsafe(export_name = "ruby_property_in_entry")]
#[inline(never)]
extern "C" fn in_entry(entry: u64, is_name: u32) -> u64 {
    let [hash, id, value] = words(entry);
    if hash != u64::MAX && (is_name == 0 || is_own_string(id, value)) { value } else { 0 }
}

/// The same of a shape. If its parent is to be tried, the result is odd, with that in its upper half.
#[unsafe(export_name = "ruby_property_in_shape")]
#[inline(never)]
extern "C" fn in_shape(shape: u64, variables: u64, is_name: u32) -> u64 {
    // After a word it has the last ID, the count of variables, and in its last bytes its parent.
    let [id, count, parent] = words(shape.wrapping_add(8));
    let Some(index) = (count as u32).checked_sub(1) else { return 0 };
    let [value] = words(variables.wrapping_add(8 * u64::from(index)));
    let is_it = if is_name == 0 { index == 0 } else { is_own_string(id, value) };
    if is_it { value & !1 } else { parent | 1 }
}

#[inline(always)]
fn is_own_string(id: u64, value: u64) -> bool {
    id & SCOPE_MASK == 0 && words::<1>(value)[0] & TYPE_MASK == T_STRING
}

/// Zero if `array` is none, or has no such item.
#[unsafe(no_mangle)]
#[inline(never)]
extern "C" fn array_item(array: u64, index: u64) -> u64 {
    let [flags, _, length, _, items] = words(array);
    let (length, items) = match flags & EMBEDDING {
        0 => (length, items),
        _ => (flags >> 15 & 0x7f, array.wrapping_add(16)),
    };
    let has_it = flags & TYPE_MASK == T_ARRAY && index < length;
    if has_it { member(items.wrapping_add(index.wrapping_mul(8)), 0) } else { 0 }
}

/// Copies `string` to one of the texts of the code being read. Returns its hash, or zero.
#[unsafe(no_mangle)]
#[inline(never)]
extern "C" fn read_ruby_string(cpu_number: u32, string: u64, which: u32) -> u64 {
    let Some((cpu, layout)) = with_layout::<RubyLayout>(cpu_number) else { return 0 };
    let [flags, _, length, text] = words(string);
    let (length, text) = match (flags & EMBEDDING, layout.embedded_text) {
        // The text takes the place of the length, which is then among the flags.
        (0, 16) => (flags >> 14 & 31, string.wrapping_add(16)),
        (0, offset) => (length, string.wrapping_add(offset.into())),
        _ => (length, text),
    };
    if flags & TYPE_MASK != T_STRING || length >= 1 << 20 {
        codes::text(cpu, which).length = 0;
        return 0;
    }
    codes::read_text(cpu_number, which, text, length)
}
