#!/bin/bash
# The bash kernel. A request is a line with a length, and then that many bytes: a call of
# __hotcell_greet or __hotcell_cell. These functions are driven by this loop, which is at the
# top level so that a cell's declarations are global:
#
#	while __hotcell_leave; __hotcell_next; do eval "$__hotcell_code"; done
#
# shellcheck disable=SC2016,SC2064 # Each trap is expanded when it should be.

__hotcell_start() {
	exec {__hotcell_in}<&0 {__hotcell_out}>&1 {__hotcell_err}>&2 </dev/null
	__hotcell_running='' __hotcell_interrupted='' __hotcell_status='' __hotcell_at_exit='' __hotcell_undo=''
}

# __hotcell_greet MARK DIR [K=V...]
__hotcell_greet() {
	local __hotcell_name
	__hotcell_mark=$1
	for __hotcell_name in $(compgen -e); do
		[[ $__hotcell_name == PWD ]] || unset -v "$__hotcell_name" 2>/dev/null
	done
	# A name that bash cannot hold is left out.
	(($# < 3)) || export -- "${@:3}" 2>/dev/null
	if ! cd -- "${2:-.}" 2>/dev/null; then
		echo "cannot enter $2" >&2
		__hotcell_quit 1
	fi
	__hotcell_send '{"type":"ready"}'
}

# __hotcell_renew MARK RESEED [K=V...] ends as an empty cell.
__hotcell_renew() {
	__hotcell_mark=$1
	[[ $2 != true ]] || RANDOM=$((16#${1:0:7}))
	(($# < 3)) || export -- "${@:3}" 2>/dev/null
	__hotcell_cell ''
}

# __hotcell_cell CODE [K=V...]
__hotcell_cell() {
	local __hotcell_entry __hotcell_name
	__hotcell_code=$1 __hotcell_running=1 __hotcell_undo=''
	for __hotcell_entry in "${@:2}"; do
		__hotcell_name=${__hotcell_entry%%=*}
		if [[ $__hotcell_name == [!a-zA-Z_]* || $__hotcell_name == *[!a-zA-Z0-9_]* ]]; then
			builtin echo "bash cannot hold a variable named $__hotcell_name" >&2
			continue
		fi
		__hotcell_undo+="unset -v $__hotcell_name;"
		[[ ! -v $__hotcell_name ]] || __hotcell_undo+="declare -g${!__hotcell_name@a} $__hotcell_name=${!__hotcell_name@Q};"
		export -- "${__hotcell_entry?}"
	done
}

__hotcell_send() {
	builtin printf '\036%s%s\n' "$__hotcell_mark" "$1"
}

__hotcell_quit() {
	builtin trap - EXIT
	builtin exit "$1"
}

# Runs first after a cell, with no stderr for set -x to write to.
__hotcell_leave() {
	__hotcell_status=${__hotcell_status:-$?}
	builtin trap '' INT
	builtin trap : ERR
	builtin set +aeuvx
}

# Ends the last cell, and waits for the next.
__hotcell_next() {
	exec </dev/null 1>&"$__hotcell_out" 2>&"$__hotcell_err"
	[[ ! $__hotcell_running ]] || __hotcell_end
	builtin trap '{ __hotcell_revive; } 2>/dev/null' EXIT
	local __hotcell_length __hotcell_request
	until [[ $__hotcell_running ]]; do
		IFS='' TMOUT='' builtin read -r -u "$__hotcell_in" __hotcell_length || __hotcell_quit 0
		LC_ALL=C TMOUT='' builtin read -r -u "$__hotcell_in" -N "$__hotcell_length" __hotcell_request || __hotcell_quit 0
		eval "$__hotcell_request"
	done
	__hotcell_status=''
	builtin trap '{ __hotcell_interrupt; } 2>/dev/null' INT
}

__hotcell_end() {
	local __hotcell_handler=$__hotcell_at_exit
	__hotcell_at_exit=''
	[[ ! $__hotcell_handler ]] || (
		builtin trap - INT
		__hotcell_return "$__hotcell_status"
		eval "$__hotcell_handler"
	)
	if [[ $__hotcell_interrupted ]]; then
		__hotcell_send '{"type":"error","name":"KeyboardInterrupt","value":"","traceback":"KeyboardInterrupt"}'
	elif ((__hotcell_status)); then
		__hotcell_send '{"type":"error","name":"ExitStatus","value":"'"$__hotcell_status"'","traceback":"the cell ended with status '"$__hotcell_status"'"}'
	fi
	eval "$__hotcell_undo"
	__hotcell_running='' __hotcell_interrupted=''
	__hotcell_send '{"type":"done"}' >&2
	__hotcell_send '{"type":"done"}'
}

__hotcell_return() {
	return "$1"
}

# Bash has no exception to throw. Instead a trap runs before each command from here on, and
# leaves the function or the loops that the command is in, until the cell has been left.
__hotcell_interrupt() {
	__hotcell_interrupted=1
	builtin set +e
	[[ ${FUNCNAME[*]} != *__hotcell_leave* ]] || return 0
	builtin shopt -s extdebug
	builtin trap '{
		if [[ $BASH_COMMAND == __hotcell_leave || ${FUNCNAME[*]-} == *__hotcell_leave* ]]; then
			builtin trap - DEBUG; builtin shopt -u extdebug
		elif [[ ${FUNCNAME[*]-} == *__hotcell_* ]]; then
			:
		elif [[ ${BASH_SOURCE[*]-} ]]; then
			__hotcell_return 2
		else
			! builtin continue 9999
		fi
	} 2>/dev/null' DEBUG
}

# Nothing stops bash once it has begun to exit, whether for exit, set -e or set -u. So its last
# act is to become a new bash, with the same process, descriptors and state.
__hotcell_revive() {
	__hotcell_status=$?
	builtin set +aeuvx
	builtin trap : INT
	exec {__hotcell_state}<<<"$(__hotcell_dump)"
	exec -c "$BASH" -c "$BASH_EXECUTION_STRING" bash "$__hotcell_state"
}

# Prints the commands that make the state again. It destroys the variables as it goes.
__hotcell_dump() {
	builtin shopt -u extdebug localvar_unset nocasematch
	builtin shopt -p
	builtin declare -f
	builtin alias -p
	builtin set +o | while IFS='' builtin read -r __hotcell_line; do
		[[ $__hotcell_line == *-o\ @(pipefail|noglob|noclobber) ]] && builtin echo "$__hotcell_line"
	done
	builtin mapfile -t __hotcell_names < <(builtin compgen -v)
	for __hotcell_each in "${__hotcell_names[@]}"; do
		case $__hotcell_each in
		BASH | BASH_[!E]* | BASH_EXECUTION_STRING | BASHOPTS | BASHPID | COMP_WORDBREAKS | DIRSTACK | EPOCH* | EUID | FUNCNAME | GROUPS | HISTCMD) ;;
		LINENO | PIPESTATUS | PPID | RANDOM | SHELLOPTS | SRANDOM | UID | _ | __hotcell_names | __hotcell_state) ;;
		*) __hotcell_dump_global ;;
		esac
	done
}

# The shell may be exiting from inside functions. Each unset takes off one of their locals, and
# what comes off last is the global.
__hotcell_dump_global() {
	if ((${#FUNCNAME[@]} > 3)) && builtin declare -g "$__hotcell_each"; then
		while builtin declare -p "$__hotcell_each" >/dev/null; do
			__hotcell_last=$(builtin declare -p "$__hotcell_each")
			if [[ -R $__hotcell_each ]]; then
				builtin unset -n "$__hotcell_each" || break
			else
				builtin unset -v "$__hotcell_each" || break
			fi
		done
		builtin printf '%s\n' "$__hotcell_last"
	else
		builtin declare -p "$__hotcell_each"
	fi
}

# A cell's EXIT trap runs at the end of the cell, and leaves the kernel's in place.
trap() {
	[[ ${1-} != -- ]] || shift
	if ((BASHPID != $$ || $# < 2)) || [[ $1 == -?* ]]; then
		builtin trap "$@"
		return
	fi
	local __hotcell_signal __hotcell_handler=${1#-}
	__hotcell_handler=${__hotcell_handler:-:}
	for __hotcell_signal in "${@:2}"; do
		case ${__hotcell_signal^^} in
		0 | EXIT) __hotcell_at_exit=${1#-} ;;
		# On leaving a function, this one too, bash runs that trap, and puts back these if they were reset.
		RETURN) builtin trap -- '[[ ${FUNCNAME-} == trap ]] || eval '"${__hotcell_handler@Q}" RETURN ;;
		ERR | DEBUG) builtin trap -- "$__hotcell_handler" "$__hotcell_signal" ;;
		*) builtin trap -- "$1" "$__hotcell_signal" || return ;;
		esac
	done
}
