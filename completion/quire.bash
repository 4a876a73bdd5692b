# Bash completion for quire(1).
# shellcheck shell=bash
# Each helper reads _quire()'s `current`, the word being completed.

_quire_words() {
    mapfile -t -O "${#COMPREPLY[@]}" COMPREPLY < <(compgen -W "$*" -- "$current")
}

# Leaves the word to readline, which quotes names as they need. $1 is "default" for files, or "dirnames".
_quire_paths() {
    compopt -o "$1" 2>/dev/null
}

_quire_disks() {
    local name
    for name in $("${COMP_WORDS[0]}" md list 2>/dev/null | awk 'NR > 1 { print $1 }'); do
        [[ $name != "$current"* ]] || COMPREPLY+=("$name")
    done
}

# Completes the value of option $1, and fails if that option takes none.
_quire_value() {
    case $1 in
    --dir | --samples | --swap-dir) _quire_paths dirnames ;;
    --against | --file) _quire_paths default ;;
    --type) _quire_words malloc swap vnode null ;;
    --compress) _quire_words lz4 zstd off ;;
    --map | --name | --swap-limit) ;;
    --policy) _quire_words quire lru opt ;;
    --layout) _quire_words msr spc alibaba cloudphysics arc lirs blkparse ;;
    --event) _quire_words Q D C ;;
    --device-column) _quire_words none ;;
    --offset-unit | --size-unit) _quire_words 1 512 4096 ;;
    --columns | --memory | --only | --page-size | --pages | --rounds | --settings | --size | --skip | --timeout) ;;
    *) return 1 ;;
    esac
    return 0
}

_quire_options() {
    case $1 in
    '') _quire_words --version ;;
    bench*) _quire_words --against --dir --only --skip --rounds --quick --json --samples ;;
    doctor* | 'md list'*) _quire_words --json ;;
    'md create'*) _quire_words --type --size --memory --compress --file --read-only --reserve --settings --timeout ;;
    'md resize'*) _quire_words --memory ;;
    'md destroy'*) _quire_words --force ;;
    run*) _quire_words --memory --swap-dir --swap-limit --compress --map --name --summary ;;
    stat*) _quire_words --forecast ;;
    sim*)
        _quire_words --pages --policy --page-size --json
        _quire_words --layout --columns --offset-unit --size-unit --device-column --event
        ;;
    esac
    _quire_words --help
}

_quire_operands() {
    local commands='bench doctor md run sim stat'
    case $1 in
    '') _quire_words "$commands" help ;;
    help) _quire_words "$commands" ;;
    bench) _quire_words read miss queue sync zfod swap compress map run zero scan budget forecast md ;;
    'bench read' | sim) _quire_paths default ;;
    run) mapfile -t COMPREPLY < <(compgen -c -- "$current") ;;
    'run '*) _quire_paths default ;;
    doctor) _quire_paths dirnames ;;
    md) _quire_words create list attach resize destroy ;;
    'md attach' | 'md resize' | 'md destroy') _quire_disks ;;
    stat)
        _quire_disks
        _quire_paths default
        ;;
    esac
}

_quire() {
    local current=${COMP_WORDS[COMP_CWORD]} operands=() option='' word
    for word in "${COMP_WORDS[@]:1:COMP_CWORD-1}"; do
        if [[ $word = = ]]; then
            continue # bash splits --name=value into three words
        elif [[ $word = -?* ]]; then
            option=$word
        else
            (_quire_value "$option") || operands+=("$word")
            option=
        fi
    done
    [[ $current != = ]] || current=

    COMPREPLY=()
    if _quire_value "$option"; then
        return
    elif [[ $current = -* ]]; then
        _quire_options "${operands[*]}"
    else
        _quire_operands "${operands[*]}"
    fi
}

complete -F _quire quire
