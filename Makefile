# Short commands over CMake; `make help` lists them. Each installs the Debian packages that it lacks.

BUILD ?= build
PREFIX ?= /usr/local
JOBS ?= $(shell nproc)
CMAKE_FLAGS ?=
CTEST_FLAGS ?=
GUEST_FLAGS ?=
SOAK_SECONDS ?= 1800
SEED ?= 1
SEEDS ?= 100000
JITTER_ROUNDS ?= 5
FUZZ_SECONDS ?= 120
RELEASES ?= b2d53e2
FUZZERS ?= $(notdir $(wildcard tests/fuzz/seeds/*))

BUILD_PACKAGES := gcc g++ libc6-dev cmake ninja-build pkg-config liburing-dev libjemalloc-dev liblz4-1 libzstd1
FRONT_END_PACKAGES := $(BUILD_PACKAGES) python3 libsqlite3-dev libnbd-dev nbdkit nbdkit-plugin-dev
TEST_PACKAGES := $(FRONT_END_PACKAGES) libcmocka-dev libnbd-bin sqlite3 fio ministat mandoc \
	e2fsprogs xfsprogs mount qemu-utils fuse3 stress-ng
LINT_PACKAGES := $(TEST_PACKAGES) clang-format clang-tidy shellcheck flake8 mypy librocksdb-dev
CLANG_PACKAGES := $(TEST_PACKAGES) clang libclang-rt-dev

# FILE reaches the recipe through the environment and unexpanded, so that no character in it is special.
unexport FILE
export QUIRE_RUN_FILE := $(value FILE)
MAKEOVERRIDES :=

# $(call configure,DIRECTORY,FLAGS) and $(call build,DIRECTORY,FLAGS,TARGETS). A new tree uses Ninja if it can.
configure = CMAKE_GENERATOR="$$(command -v ninja >/dev/null && echo Ninja || echo Unix Makefiles)" \
	cmake -S . -B $(1) $(2) $(CMAKE_FLAGS)
build = $(call configure,$(1),$(2)) && cmake --build $(1) --parallel $(JOBS) $(if $(3),--target $(3))
ctest = ctest --test-dir $(1) --parallel $(JOBS) --output-on-failure --no-tests=error $(CTEST_FLAGS)

TESTING := -DBUILD_TESTING=ON
ASAN := $(TESTING) -DQUIRE_SANITIZE=address,undefined
TSAN := $(TESTING) -DQUIRE_SANITIZE=thread
CLANG := $(TESTING) -DQUIRE_WERROR=ON -DCMAKE_C_COMPILER=clang -DCMAKE_CXX_COMPILER=clang++
FUZZ := $(TESTING) -DCMAKE_C_COMPILER=clang -DCMAKE_CXX_COMPILER=clang++ \
	-DQUIRE_SANITIZE=fuzzer-no-link,address,undefined
ARM64 := $(TESTING) -DQUIRE_WERROR=ON -DCMAKE_TOOLCHAIN_FILE=cmake/arm64.cmake \
	-DARM64_ROOT="$(abspath $(BUILD)/arm64-root)"
MUSL := $(TESTING) -DQUIRE_WERROR=ON -DCMAKE_TOOLCHAIN_FILE=cmake/musl.cmake \
	-DMUSL_ROOT="$(abspath $(BUILD)/musl-root)"
# Sanitizers before GCC 13 and Clang 18 crash at start under the wider address randomization of recent kernels.
FIXED_ADDRESSES = $(shell setarch -R true 2>/dev/null && echo setarch -R)
SOURCES = $(shell find bench cli cmake examples include plugins run src tests -name '*.[ch]' -o -name '*.cc')
SHELL_SCRIPTS = $(shell grep -rlE '^.!/.*\b(ba)?sh$$' .ci scripts tests) $(wildcard completion/*.bash)

.PHONY: all run test install deb clean help format lint test-asan test-tsan test-clang test-install \
	test-released test-musl test-kernel test-arm64 test-tmpfs test-xfs test-btrfs test-jitter simulate soak fuzz \
	mutants scale figures test-programs
.NOTPARALLEL:

all: ## Build the library, the command and the plugins
	@scripts/need-packages $(FRONT_END_PACKAGES)
	@$(call build,$(BUILD),-DBUILD_TESTING=OFF)

run: ## Build, run a job in half its memory, and compare reads with the kernel's; or only reads, of FILE=
	@scripts/need-packages $(BUILD_PACKAGES) python3
	@$(call build,$(BUILD),-DBUILD_TESTING=OFF,quire_cli)
ifndef FILE
	@printf '\n== A job that needs about 440 MiB gets 192 ==\n\n'
	-$(BUILD)/bin/quire run --memory 192M --summary python3 -c \
		'print(len([{"id": i, "name": f"user{i}"} for i in range(1500000)]))'
	@echo
	@$(BUILD)/bin/quire bench read --only 'cached random 64 B over 512' --only 'random 4 KiB over 512' --rounds 5
else
	@case $$QUIRE_RUN_FILE in -*) QUIRE_RUN_FILE=./$$QUIRE_RUN_FILE ;; esac; \
		$(BUILD)/bin/quire bench read "$$QUIRE_RUN_FILE"
endif

test: test-programs ## Build and run the tests
	$(call ctest,$(BUILD))

test-programs:
	@scripts/need-packages $(TEST_PACKAGES)
	@$(call build,$(BUILD),$(TESTING))

install: all ## Install under PREFIX=, /usr/local by default
	cmake --install $(BUILD) --prefix "$(PREFIX)"

deb: all ## Build a Debian package, build/quire_*.deb
	@scripts/need-packages dpkg-dev file
	cmake --build $(BUILD) --target package

clean: ## Remove everything that was built
	rm -rf $(BUILD)

help: ## List these targets
	@awk -F ':.*## ' '/^[a-z0-9 -]+:.*## / { printf "%-32s %s\n", $$1, $$2 }' Makefile

format: ## Format the sources
	@scripts/need-packages clang-format
	@clang-format -i $(SOURCES)

lint: ## Check layers and formatting; run shellcheck, flake8, mypy and clang-tidy
	@scripts/need-packages $(LINT_PACKAGES)
	scripts/check-layers.py
	scripts/mutants.py --check
	@clang-format --dry-run --Werror $(SOURCES)
	@shellcheck --external-sources --source-path=SCRIPTDIR $(SHELL_SCRIPTS)
	flake8
	mypy --strict --cache-dir $(BUILD)/mypy scripts
	@$(call configure,$(BUILD),$(TESTING))
	scripts/tidy $(BUILD)

test-asan: ## Run the tests under AddressSanitizer and UndefinedBehaviorSanitizer
	@scripts/need-packages $(TEST_PACKAGES)
	@$(call build,$(BUILD)/asan,$(ASAN))
	$(FIXED_ADDRESSES) $(call ctest,$(BUILD)/asan)

test-tsan: ## Run the threaded tests under ThreadSanitizer
	@scripts/need-packages $(TEST_PACKAGES)
	@$(call build,$(BUILD)/tsan,$(TSAN))
	$(FIXED_ADDRESSES) $(call ctest,$(BUILD)/tsan) --label-regex threads

test-clang: ## Build with clang and run the tests
	@scripts/need-packages $(CLANG_PACKAGES)
	@$(call build,$(BUILD)/clang,$(CLANG))
	$(call ctest,$(BUILD)/clang)

test-install: ## Install three ways outside the checkout, and run programs against each
	@scripts/need-packages $(TEST_PACKAGES) dpkg-dev file git
	tests/install/run

test-released: all ## Run each release's own tests and examples on today's build, and open what it stored
	@scripts/need-packages $(TEST_PACKAGES) git
	for commit in $(RELEASES); do \
		CMAKE_BUILD_PARALLEL_LEVEL=$(JOBS) tests/released/run $(BUILD) $$commit --parallel $(JOBS) $(CTEST_FLAGS) || exit; \
	done

test-musl: ## Build with musl, and run the tests
	@scripts/need-packages $(TEST_PACKAGES) musl-tools dpkg-dev tcl
	@scripts/musl-root $(BUILD)/musl-root
	@$(call build,$(BUILD)/musl,$(MUSL))
	$(call ctest,$(BUILD)/musl)

test-kernel: test-programs ## Run the library's tests on Debian's kernel, in an emulated guest
	@scripts/need-packages qemu-system-x86 busybox-static cpio kmod e2fsprogs xfsprogs btrfs-progs
	@scripts/unpack-packages amd64 $(BUILD)/kernel linux-image-cloud-amd64
	scripts/guest/run.py $(BUILD) $(BUILD)/kernel $(GUEST_FLAGS)

test-arm64: ## Cross-compile for arm64 and run the tests under qemu-user
	@scripts/need-packages $(TEST_PACKAGES) gcc-aarch64-linux-gnu libc6-dev-arm64-cross qemu-user
	@scripts/unpack-packages arm64 $(BUILD)/arm64-root liburing2 liburing-dev libcmocka0 libcmocka-dev \
		liblz4-1 libzstd1
	@$(call build,$(BUILD)/arm64,$(ARM64))
	$(call ctest,$(BUILD)/arm64) --exclude-regex md_stat # it starts the arm64 command, with no emulator

test-tmpfs test-xfs test-btrfs: test-%: test-programs ## Run the tests on a new file system of that type
	@scripts/need-packages xfsprogs btrfs-progs
	scripts/on-filesystem $* $(call ctest,$(BUILD))

test-jitter: test-programs ## Run the tests JITTER_ROUNDS= times, with threads paused at random
	cmake --build $(BUILD) --target jitter
	for seed in $$(seq $(SEED) $$(($(SEED) + $(JITTER_ROUNDS) - 1))); do \
		QUIRE_TEST_SEED=$$seed LD_PRELOAD="$(abspath $(BUILD))/tests/jitter.so" $(call ctest,$(BUILD)) || exit; \
	done

simulate: ## Run SEEDS= exact schedules from SEED= on a simulated machine, with ten power cuts for each
	@scripts/need-packages $(TEST_PACKAGES)
	@$(call build,$(BUILD),$(TESTING),simulate)
	$(BUILD)/tests/bin/simulate --seed $(SEED) --seeds $(SEEDS) --cuts $$(($(SEEDS) * 10)) --jobs $(JOBS)

soak: ## Stress everything at once for SOAK_SECONDS=: half plain, a quarter under each sanitizer
	@scripts/need-packages $(TEST_PACKAGES)
	@$(call build,$(BUILD),$(TESTING),test_soak)
	@$(call build,$(BUILD)/asan,$(ASAN),test_soak)
	@$(call build,$(BUILD)/tsan,$(TSAN),test_soak)
	$(BUILD)/tests/bin/test_soak --seed $(SEED) --seconds $$(($(SOAK_SECONDS) / 2))
	$(FIXED_ADDRESSES) $(BUILD)/asan/tests/bin/test_soak --seed $(SEED) --seconds $$(($(SOAK_SECONDS) / 4))
	$(FIXED_ADDRESSES) $(BUILD)/tsan/tests/bin/test_soak --seed $(SEED) --seconds $$(($(SOAK_SECONDS) / 4))

fuzz: ## Fuzz each parser for FUZZ_SECONDS=, going on from the inputs that earlier runs found
	@scripts/need-packages $(CLANG_PACKAGES)
	@$(call build,$(BUILD)/fuzz,$(FUZZ),$(FUZZERS:%=fuzz_%))
	for name in $(FUZZERS); do \
		found=$(BUILD)/fuzz/found/$$name; mkdir -p $$found; \
		nice $(FIXED_ADDRESSES) $(BUILD)/fuzz/tests/bin/fuzz_$$name -max_total_time=$(FUZZ_SECONDS) -max_len=40000 \
			-timeout=10 -verbosity=0 -print_final_stats=1 -artifact_prefix=$$found- \
			$$found tests/fuzz/seeds/$$name || exit; \
	done

mutants: ## Break the library in one way at a time, and see the tests catch each
	@scripts/need-packages $(TEST_PACKAGES)
	scripts/mutants.py

figures: all ## Measure the rows of docs/performance.md and print them; WRITE=1 also puts them there
	@scripts/need-packages fio perl
	scripts/figures.py $(BUILD)/bin $(if $(WRITE),--write)

scale: ## Check that time and memory grow no faster than the work
	@scripts/need-packages $(TEST_PACKAGES)
	@$(call build,$(BUILD),$(TESTING),scale)
	$(BUILD)/tests/bin/scale
