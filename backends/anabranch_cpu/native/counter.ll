; Counters, which only rise, and latches. Threads wait for work, for their team and for marks through a counter.
;
; Who writes what:
;   counter.value       any thread, by the atomic add in `advance`
;   counter.sleepers    any thread, under the counter's latch
;   counter.wanted      any thread, under the counter's latch; `advance` reads it without
;   sleeper.next        its own thread and `unlist`, under the latch of the counter that lists it
;   sleeper.calm_until  its own thread. One thread at a time uses a sleeper.
;
; 1. A counter publishes. The add in `advance` is a release, and the load in `reached` an acquire. Every write to
;    `value` is a read-modify-write, so a thread that reads n sees all that came before each of the first n advances.
; 2. `wanted` is no higher than the target of any listed sleeper. `sleep` lowers it as it lists one, and `advance`
;    raises it only as it empties the list. It may be too low, as when it starts at 0, which costs one look at the list.
; 3. No wake-up is lost. A sleeper lowers `wanted` and then reads `value`, while `advance` raises `value` and then reads
;    `wanted`. All four accesses are sequentially consistent, so at least one side sees the other's write; release and
;    acquire would not do. If another `advance` has raised `wanted` in between, that one has taken the sleeper and will
;    wake it, and `await` looks again.
; 4. A sleeper's lock is released once for each time that `advance` takes it off a list, and `sleep` does not return
;    until it has taken that release. So no release is left over, and `advance` may read `next` outside the latch.
; 5. A counter's latch is the innermost lock: nothing else is taken or awaited while it is held.
;
; `advance` may touch a counter after its waiter has gone, so counters and sleepers are never freed.

declare i32 @PyThread_acquire_lock_timed(ptr, i64, i32)
declare void @PyThread_release_lock(ptr)

define i1 @reached(ptr %counter, i64 %target) {
  %value = load atomic i64, ptr %counter->value seq_cst, align 8
  %reached = icmp sge i64 %value, %target
  ret i1 %reached
}

; Add one. If that is enough for any sleeper, wake them all: the others go back to sleep.
define void @advance(ptr %counter) {
entry:
  %old = atomicrmw add ptr %counter->value, i64 1 seq_cst
  %new = add i64 %old, 1
  %wanted = load atomic i64, ptr %counter->wanted seq_cst, align 8
  %due = icmp sge i64 %new, %wanted
  br i1 %due, label %take, label %done
take:
  call void @latch(ptr %counter->latch)
  %first = load ptr, ptr %counter->sleepers
  store ptr null, ptr %counter->sleepers
  store atomic i64 $FOREVER, ptr %counter->wanted seq_cst, align 8
  call void @unlatch(ptr %counter->latch)
  br label %walk
walk:
  %sleeper = phi ptr [ %first, %take ], [ %next, %wake ]
  %end = icmp eq ptr %sleeper, null
  br i1 %end, label %done, label %wake
wake:
  %next = load ptr, ptr %sleeper->next  ; read first, since a woken sleeper may join another list
  %lock = load ptr, ptr %sleeper->lock
  call void @PyThread_release_lock(ptr %lock)
  br label %walk
done:
  ret void
}

; Spin for up to `spin` nanoseconds and then sleep, until the target is reached or `timeout` nanoseconds have passed.
define void @await(ptr %counter, i64 %target, ptr %sleeper, i64 %spin, i64 %timeout) {
entry:
  %start = call i64 @now()
  %deadline = add i64 %start, %timeout
  %spin_end = add i64 %start, %spin
  br label %check
check:
  %reached = call i1 @reached(ptr %counter, i64 %target)
  br i1 %reached, label %done, label %clock
clock:
  %now = call i64 @now()
  %left = sub i64 %deadline, %now
  %late = icmp sle i64 %left, 0
  br i1 %late, label %done, label %choose
choose:
  %calm_until = load i64, ptr %sleeper->calm_until
  %free = icmp sge i64 %now, %calm_until
  %early = icmp slt i64 %now, %spin_end
  %spins = and i1 %free, %early
  br i1 %spins, label %spinning, label %sleeping
spinning:
  call void @spin(ptr %counter, i64 %target, ptr %sleeper, i64 %now)
  br label %check
sleeping:
  call void @sleep(ptr %counter, i64 %target, ptr %sleeper, i64 %left)
  br label %check
done:
  ret void
}

; One round of spinning. It ends by offering the core, since the thread that is awaited may be waiting for that core.
; If the core is gone for long then it has other work, and this thread keeps from spinning for a while: the scheduler
; serves a thread that wakes sooner than one that yields.
define void @spin(ptr %counter, i64 %target, ptr %sleeper, i64 %start) {
entry:
  br label %poll
poll:
  %round = phi i64 [ 0, %entry ], [ %round.next, %pause ]
  %reached = call i1 @reached(ptr %counter, i64 %target)
  br i1 %reached, label %done, label %pause
pause:
  $SPIN_HINT
  %round.next = add i64 %round, 1
  %again = icmp slt i64 %round.next, $POLLS_PER_YIELD
  br i1 %again, label %poll, label %yield
yield:
  call void @yield_core()
  %now = call i64 @now()
  %away = sub i64 %now, %start
  %crowded = icmp sgt i64 %away, $CROWDED_NS
  br i1 %crowded, label %calm, label %done
calm:
  %until = add i64 %now, $CALM_NS
  store i64 %until, ptr %sleeper->calm_until
  br label %done
done:
  ret void
}

; Sleep once. It may end early, and leaves the sleeper on no list and its lock held.
define void @sleep(ptr %counter, i64 %target, ptr %sleeper, i64 %timeout) {
entry:
  call void @latch(ptr %counter->latch)
  %first = load ptr, ptr %counter->sleepers
  store ptr %first, ptr %sleeper->next
  store ptr %sleeper, ptr %counter->sleepers
  atomicrmw min ptr %counter->wanted, i64 %target seq_cst
  call void @unlatch(ptr %counter->latch)
  %reached = call i1 @reached(ptr %counter, i64 %target)
  br i1 %reached, label %leave, label %block
block:
  %woken = call i1 @nap(ptr %sleeper, i64 %timeout)
  br i1 %woken, label %done, label %leave
leave:
  %listed = call i1 @unlist(ptr %counter, ptr %sleeper)
  br i1 %listed, label %done, label %absorb
absorb:  ; `advance` has taken the sleeper, and its release must not be left for the next sleep
  %absorbed = call i1 @nap(ptr %sleeper, i64 $FOREVER)
  br i1 %absorbed, label %done, label %absorb
done:
  ret void
}

; Whether the sleeper's lock was released within the timeout.
define i1 @nap(ptr %sleeper, i64 %timeout) {
  %lock = load ptr, ptr %sleeper->lock
  %bounded = call i64 @llvm.smin.i64(i64 %timeout, i64 $LONGEST_NAP_NS)
  %rounded = add i64 %bounded, 999
  %microseconds = udiv i64 %rounded, 1000
  %status = call i32 @PyThread_acquire_lock_timed(ptr %lock, i64 %microseconds, i32 0)
  %woken = icmp eq i32 %status, 1
  ret i1 %woken
}

; Take the sleeper off the counter's list, and say whether it was there.
define i1 @unlist(ptr %counter, ptr %sleeper) {
entry:
  call void @latch(ptr %counter->latch)
  %head = getelementptr i8, ptr %counter->sleepers, i64 0
  br label %walk
walk:
  %link = phi ptr [ %head, %entry ], [ %link.next, %walk ]
  %sleeper.here = load ptr, ptr %link
  %link.next = getelementptr i8, ptr %sleeper.here->next, i64 0
  %found = icmp eq ptr %sleeper.here, %sleeper
  %end = icmp eq ptr %sleeper.here, null
  %stop = or i1 %found, %end
  br i1 %stop, label %stopped, label %walk
stopped:
  br i1 %found, label %remove, label %done
remove:
  %next = load ptr, ptr %sleeper->next
  store ptr %next, ptr %link
  br label %done
done:
  call void @unlatch(ptr %counter->latch)
  ret i1 %found
}

; A latch is a spin lock in one word. It is not re-entrant. Its acquire pairs with the release in `unlatch`.
define void @latch(ptr %word) {
entry:
  br label %try
try:
  %was = atomicrmw xchg ptr %word, i64 1 acquire
  %mine = icmp eq i64 %was, 0
  br i1 %mine, label %done, label %yield
yield:
  call void @yield_core()
  br label %try
done:
  ret void
}

define void @unlatch(ptr %word) {
  store atomic i64 0, ptr %word release, align 8
  ret void
}
