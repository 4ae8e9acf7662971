; The driver's own kernels. They have a compiled kernel's signature, and take their operands as its buffers.
;
; Like any kernel's, their plain stores are published when the command completes (queue.ll). Work on another queue is
; seen through the acquire in `reached`: `hold` pairs with the advance of that queue's `completed`, and `watch` with the
; atomic maximum in another process's `signal`. Nothing wakes a `watch`, so it polls, and its sleeper is on no list.
; `hold` and `watch` have an infinite cost, so only a runner executes them, and no latch is held while they wait.

declare void @llvm.memcpy.p0.p0.i64(ptr, ptr, i64, i1)

; (destination, source). A unit is a byte.
define void @copy(ptr %params, ptr %operands, i64 %begin, i64 %end, ptr %scratch) {
  %destination = call ptr @operand(ptr %operands, i64 0)
  %source = call ptr @operand(ptr %operands, i64 1)
  %to = getelementptr i8, ptr %destination, i64 %begin
  %from = getelementptr i8, ptr %source, i64 %begin
  %bytes = sub i64 %end, %begin
  call void @llvm.memcpy.p0.p0.i64(ptr %to, ptr %from, i64 %bytes, i1 false)
  ret void
}

; (word): write the time there.
define void @stamp(ptr %params, ptr %operands, i64 %begin, i64 %end, ptr %scratch) {
  %word = call ptr @operand(ptr %operands, i64 0)
  %now = call i64 @now()
  store i64 %now, ptr %word
  ret void
}

; (queue, counter, target): hold the queue until the counter reaches the target.
define void @hold(ptr %params, ptr %operands, i64 %begin, i64 %end, ptr %scratch) {
  %queue = call ptr @operand(ptr %operands, i64 0)
  %counter = call ptr @operand(ptr %operands, i64 1)
  %target = call i64 @number(ptr %operands, i64 2)
  call void @await(ptr %counter, i64 %target, ptr %queue->sleeper, i64 $WAIT_SPIN_NS, i64 $FOREVER)
  ret void
}

; (queue, first command of a list). A unit is one run of the whole list.
define void @replay(ptr %params, ptr %operands, i64 %begin, i64 %end, ptr %scratch) {
entry:
  %queue = call ptr @operand(ptr %operands, i64 0)
  %first = call ptr @operand(ptr %operands, i64 1)
  br label %round
round:
  %time = phi i64 [ %begin, %entry ], [ %time.next, %count ]
  br label %run
run:
  %command = phi ptr [ %first, %round ], [ %next, %run ]
  call void @execute(ptr %queue, ptr %command)
  %next = load ptr, ptr %command->next
  %last = icmp eq ptr %next, null
  br i1 %last, label %count, label %run
count:
  %time.next = add i64 %time, 1
  %more = icmp slt i64 %time.next, %end
  br i1 %more, label %round, label %done
done:
  ret void
}

; (word, value): publish the value, and all work before it, to other processes.
define void @signal(ptr %params, ptr %operands, i64 %begin, i64 %end, ptr %scratch) {
  %word = call ptr @operand(ptr %operands, i64 0)
  %value = call i64 @number(ptr %operands, i64 1)
  atomicrmw max ptr %word, i64 %value seq_cst
  ret void
}

; (queue, word, target): hold the queue until another process signals the target, or until the path in `params`, which
; lasts as long as that process, is gone. The naps grow with the wait, so they add a bounded share to it.
define void @watch(ptr %params, ptr %operands, i64 %begin, i64 %end, ptr %scratch) {
entry:
  %queue = call ptr @operand(ptr %operands, i64 0)
  %word = call ptr @operand(ptr %operands, i64 1)
  %target = call i64 @number(ptr %operands, i64 2)
  br label %check
check:
  %nap = phi i64 [ $FIRST_POLL_NS, %entry ], [ %nap.next, %sleep ]
  %alive = call i1 @path_exists(ptr %params)
  %reached = call i1 @reached(ptr %word, i64 %target)
  %pending = xor i1 %reached, true
  %waits = and i1 %alive, %pending
  br i1 %waits, label %sleep, label %done
sleep:
  call i1 @nap(ptr %queue->sleeper, i64 %nap)
  %growth = lshr i64 %nap, 2
  %grown = add i64 %nap, %growth
  %nap.next = call i64 @llvm.smin.i64(i64 %grown, i64 $LAST_POLL_NS)
  br label %check
done:
  ret void
}

define ptr @operand(ptr %operands, i64 %index) {
  %number = call i64 @number(ptr %operands, i64 %index)
  %address = inttoptr i64 %number to ptr
  ret ptr %address
}

define i64 @number(ptr %operands, i64 %index) {
  %at = getelementptr i64, ptr %operands, i64 %index
  %number = load i64, ptr %at
  ret i64 %number
}
