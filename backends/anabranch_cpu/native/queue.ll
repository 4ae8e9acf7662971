; A queue: a linked list of commands, with one thread at a time appending and the queue's runner following.
; Every command is a launch. Copies, waits and the rest are launches of the kernels in commands.ll.
;
; Who writes what:
;   queue.submitted, reclaimed, oldest, newest  the holder of the queue's latch. Python reads `submitted` without it,
;                                               but only launches change that, and the core calls a queue from one
;                                               thread at a time.
;   queue.current, completed                    the runner
;   queue.sleeper, the runner's scratch memory  the "executor": the thread that is in `execute` for this queue
;   command.next                                the holder of the queue's latch, once. The other fields are written
;                                               before the command is submitted.
;   program.pace                                any executor. It is only a hint, so its accesses are atomic but relaxed.
;
; 1. A command is handed to the runner by the release store of its link in `append`, which pairs with the acquire load
;    in `run_next_command`. The runner then sees the command, and all that the submitting thread wrote or saw before.
; 2. A command is handed back by the advance of `completed`. Whoever sees that count sees all that the command wrote: a
;    mark's waiter, another queue's `hold`, `is_idle` and `reclaim`.
; 3. There is one executor at a time. `submitted` rises before a command is linked, so `completed` never passes it, and
;    if the two are equal the runner has left `execute`. Only then may the submitting thread execute, and it holds the
;    latch throughout, so nothing is appended meanwhile. Such a command is counted in neither, and the release of the
;    latch, or of the next link, publishes what it wrote.
; 4. No command is freed while the runner can reach it. The list begins with a blank command, number 0. With n
;    completed, the runner holds number n or a later one, and `reclaim` frees only those before n.

declare void @PyMem_RawFree(ptr)
declare i64 @llvm.smin.i64(i64, i64)
declare i64 @llvm.smax.i64(i64, i64)
declare i64 @llvm.fptosi.sat.i64.f64(double)

; Whether every appended command is complete. Nothing may be submitted meanwhile.
define i1 @is_idle(ptr %queue) {
  %submitted = load i64, ptr %queue->submitted
  %idle = call i1 @reached(ptr %queue->completed, i64 %submitted)
  ret i1 %idle
}

; The submitting thread may run the command, and the result must not depend on how it flushes or rounds.
define i1 @submit_in_default_mode(ptr %queue, ptr %command, i1 %may_wait) {
entry:
  %mode = call i64 @float_mode()
  %default = call i1 @is_default_float_mode(i64 %mode)
  br i1 %default, label %plain, label %switch
plain:
  %submitted = call i1 @submit(ptr %queue, ptr %command, i1 %may_wait)
  ret i1 %submitted
switch:
  call void @set_float_mode(i64 0)
  %submitted.switched = call i1 @submit(ptr %queue, ptr %command, i1 %may_wait)
  call void @set_float_mode(i64 %mode)
  ret i1 %submitted.switched
}

; Run the command now if it is sure to be brief and nothing is ahead of it, and otherwise append it if it may wait.
; Takes the command over. Fails if it may not, or if the queue's runner cannot be started.
define i1 @submit(ptr %queue, ptr %command, i1 %may_wait) {
entry:
  %bound = load double, ptr %command->bound
  %tiny = fcmp olt double %bound, $TINY_NS
  %expected = call double @expected_time(ptr %command)
  %seems_brief = fcmp olt double %expected, $BRIEF_NS
  %most = select i1 %seems_brief, double $LONGEST_INLINE_NS, double $BRIEF_NS
  %brief = fcmp olt double %bound, %most
  %idle = call i1 @is_idle(ptr %queue)
  %alone = and i1 %tiny, %idle
  br i1 %alone, label %now, label %staff
staff:
  %staffed = call i1 @staff(ptr %queue)
  br i1 %staffed, label %choose, label %drop
choose:
  %inline = and i1 %brief, %idle
  br i1 %inline, label %now, label %defer
defer:
  br i1 %may_wait, label %later, label %drop
later:
  call void @append(ptr %queue, ptr %command)
  ret i1 true
now:
  call void @execute(ptr %queue, ptr %command)
  br label %drop
drop:
  %ran = phi i1 [ true, %now ], [ false, %staff ], [ false, %defer ]
  call void @PyMem_RawFree(ptr %command)
  ret i1 %ran
}

define void @append(ptr %queue, ptr %command) {
  call void @add(ptr %queue->submitted, i64 1)
  %command.last = load ptr, ptr %queue->newest
  store ptr %command, ptr %queue->newest
  store atomic ptr %command, ptr %command.last->next release, align 8  ; pairs with `run_next_command`
  call void @advance(ptr %queue->thread.doorbell)
  call void @reclaim(ptr %queue)
  ret void
}

; Free the finished commands but the last, whose link the runner still reads. Allocating and freeing on the same side
; keeps the allocator on its fast path, and keeps the runner out of Python's allocation hooks.
define void @reclaim(ptr %queue) {
entry:
  %completed = load atomic i64, ptr %queue->completed.value acquire, align 8  ; pairs with the advance by the runner
  br label %check
check:
  %reclaimed = load i64, ptr %queue->reclaimed
  %more = icmp slt i64 %reclaimed, %completed
  br i1 %more, label %free, label %done
free:
  %command = load ptr, ptr %queue->oldest
  %next = load ptr, ptr %command->next
  store ptr %next, ptr %queue->oldest
  call void @PyMem_RawFree(ptr %command)
  call void @add(ptr %queue->reclaimed, i64 1)
  br label %check
done:
  ret void
}

; The runner's turn in `serve`: run the next command, if there is one.
define i1 @run_next_command(ptr %queue) {
entry:
  %command.last = load ptr, ptr %queue->current
  %command = load atomic ptr, ptr %command.last->next acquire, align 8  ; pairs with `append`
  %none = icmp eq ptr %command, null
  br i1 %none, label %nothing, label %run
run:
  store ptr %command, ptr %queue->current
  call void @execute(ptr %queue, ptr %command)
  call void @advance(ptr %queue->completed)
  ret i1 true
nothing:
  ret i1 false
}

; Run a command to its end, with help if that pays.
define void @execute(ptr %queue, ptr %command) {
entry:
  %scratch = load atomic ptr, ptr %queue->thread.scratch acquire, align 8
  %pool = load ptr, ptr %queue->pool
  %size = load i64, ptr %pool->size
  %steps = load i64, ptr %command->steps
  %bound = load double, ptr %command->bound
  %tiny = fcmp olt double %bound, $TINY_NS
  %one_step = icmp eq i64 %steps, 1
  %one_thread = icmp eq i64 %size, 1
  %indivisible = or i1 %one_step, %one_thread
  %units = load i64, ptr %command->units
  br i1 %tiny, label %whole, label %longer
whole:
  call void @run_whole(ptr %command, i64 %units, ptr %scratch)
  ret void
longer:
  br i1 %indivisible, label %timed, label %predict
timed:  ; the pace also decides whether the next launch runs on the submitting thread
  %start = call i64 @now()
  call void @run_whole(ptr %command, i64 %units, ptr %scratch)
  %end = call i64 @now()
  %elapsed = sub i64 %end, %start
  call void @note_pace(ptr %command, i64 %elapsed, i64 %units)
  ret void
predict:
  %expected = call double @expected_time(ptr %command)
  %seems_tiny = fcmp olt double %expected, $TINY_NS
  br i1 %seems_tiny, label %try, label %share
try:
  %reached = call i64 @try_alone(ptr %command, ptr %scratch)
  %finished = icmp eq i64 %reached, %steps
  br i1 %finished, label %done, label %share
share:
  %first = phi i64 [ 0, %predict ], [ %reached, %try ]
  call void @share(ptr %queue, ptr %command, i64 %first)
  br label %done
done:
  ret void
}

define void @run_whole(ptr %command, i64 %units, ptr %scratch) {
  call void @enter(ptr %command, ptr %scratch)
  call void @run_units(ptr %command, i64 0, i64 %units, ptr %scratch)
  call void @leave(ptr %command, ptr %scratch)
  ret void
}

; Run a command that was tiny last time in growing pieces, and stop if it proves not to be. Returns the next step.
define i64 @try_alone(ptr %command, ptr %scratch) {
entry:
  %steps = load i64, ptr %command->steps
  %quarter = lshr i64 %steps, 2
  %largest = add i64 %quarter, 1
  call void @enter(ptr %command, ptr %scratch)
  %start = call i64 @now()
  br label %run
run:
  %from = phi i64 [ 0, %entry ], [ %to, %run ]
  %size = phi i64 [ 1, %entry ], [ %size.next, %run ]
  %units = phi i64 [ 0, %entry ], [ %units.next, %run ]
  %beyond = add i64 %from, %size
  %to = call i64 @llvm.smin.i64(i64 %beyond, i64 %steps)
  %ran = call i64 @run_steps(ptr %command, i64 %from, i64 %to, ptr %scratch)
  %units.next = add i64 %units, %ran
  %grown = shl i64 %size, 3
  %size.next = call i64 @llvm.smin.i64(i64 %grown, i64 %largest)
  %now = call i64 @now()
  %elapsed = sub i64 %now, %start
  %elapsed.real = sitofp i64 %elapsed to double
  %on_time = fcmp olt double %elapsed.real, $TINY_NS
  %unfinished = icmp slt i64 %to, %steps
  %more = and i1 %on_time, %unfinished
  br i1 %more, label %run, label %done
done:
  call void @note_pace(ptr %command, i64 %elapsed, i64 %units.next)
  call void @leave(ptr %command, ptr %scratch)
  ret i64 %to
}

; The nanoseconds that one thread would need, at the pace of the program's last launch.
define double @expected_time(ptr %command) {
  %program = load ptr, ptr %command->program
  %pace = load atomic double, ptr %program->pace monotonic, align 8
  %units = load i64, ptr %command->units
  %units.real = sitofp i64 %units to double
  %time = fmul double %pace, %units.real
  ret double %time
}

define void @note_pace(ptr %command, i64 %elapsed, i64 %units) {
entry:
  %nothing = icmp eq i64 %units, 0
  br i1 %nothing, label %done, label %note
note:
  %program = load ptr, ptr %command->program
  %elapsed.real = sitofp i64 %elapsed to double
  %units.real = sitofp i64 %units to double
  %pace = fdiv double %elapsed.real, %units.real
  store atomic double %pace, ptr %program->pace monotonic, align 8
  br label %done
done:
  ret void
}

; A step is one granule of one row, or what is left at the row's end. Returns how many units the steps were.
define i64 @run_steps(ptr %command, i64 %from, i64 %to, ptr %scratch) {
  %begin = call i64 @first_unit(ptr %command, i64 %from)
  %end = call i64 @first_unit(ptr %command, i64 %to)
  call void @run_units(ptr %command, i64 %begin, i64 %end, ptr %scratch)
  %units = sub i64 %end, %begin
  ret i64 %units
}

define i64 @first_unit(ptr %command, i64 %step) {
  %granule = load i64, ptr %command->granule
  %row_units = load i64, ptr %command->row_units
  %row_steps = load i64, ptr %command->row_steps
  %row = udiv i64 %step, %row_steps
  %column = urem i64 %step, %row_steps
  %before_row = mul i64 %row, %row_units
  %within_row = mul i64 %column, %granule
  %unit = add i64 %before_row, %within_row
  ret i64 %unit
}

define void @run_units(ptr %command, i64 %begin, i64 %end, ptr %scratch) {
  %program = load ptr, ptr %command->program
  %kernel = load ptr, ptr %program->entry
  %params = load ptr, ptr %command->params
  call void %kernel(ptr %params, ptr %command->buffers, i64 %begin, i64 %end, ptr %scratch)
  ret void
}

; A thread calls these around all that it runs of a command, so that a kernel may put off its atomics until the end.
define void @enter(ptr %command, ptr %scratch) {
  %program = load ptr, ptr %command->program
  %function = load ptr, ptr %program->enter
  call void @call_if_any(ptr %function, ptr %command, ptr %scratch)
  ret void
}

define void @leave(ptr %command, ptr %scratch) {
  %program = load ptr, ptr %command->program
  %function = load ptr, ptr %program->leave
  call void @call_if_any(ptr %function, ptr %command, ptr %scratch)
  ret void
}

define void @call_if_any(ptr %function, ptr %command, ptr %scratch) {
entry:
  %none = icmp eq ptr %function, null
  br i1 %none, label %done, label %call
call:
  %params = load ptr, ptr %command->params
  %units = load i64, ptr %command->units
  call void %function(ptr %params, ptr %command->buffers, i64 0, i64 %units, ptr %scratch)
  br label %done
done:
  ret void
}
