; Tiled programs, which follow a schedule of the core's (`spi.TilingDriver`). A unit is a task.
;
; A task calls its stages' kernels directly, on one thread. The schedule is never written once the program is made, and
; all else that is written here is that thread's scratch memory, so tasks need no ordering beyond that of any launch.

declare void @llvm.memmove.p0.p0.i64(ptr, ptr, i64, i1)

define void @run_tasks(ptr %params, ptr %buffers, i64 %begin, i64 %end, ptr %scratch) {
entry:
  %command = getelementptr i8, ptr %buffers, i64 -$COMMAND_BYTES
  %program = load ptr, ptr %command->program
  %schedule = load ptr, ptr %program->schedule
  %stages = load ptr, ptr %schedule->stages
  %rows = load ptr, ptr %schedule->rows
  %first_rows = load ptr, ptr %schedule->first_rows
  %operands_at = load i64, ptr %schedule->operands_at
  %windows_at = load i64, ptr %schedule->windows_at
  %operands = getelementptr i8, ptr %scratch, i64 %operands_at
  %windows = getelementptr i8, ptr %scratch, i64 %windows_at
  %first = call i64 @number(ptr %first_rows, i64 %begin)
  %stop = call i64 @number(ptr %first_rows, i64 %end)
  br label %check
check:
  %position = phi i64 [ %first, %entry ], [ %position.next, %point ], [ %position.next, %move ], [ %position.next, %run ]
  %more = icmp slt i64 %position, %stop
  br i1 %more, label %read, label %done
read:
  %position.next = add i64 %position, 1
  %row = getelementptr [4 x i64], ptr %rows, i64 %position
  %kind = call i64 @number(ptr %row, i64 0)
  %one = call i64 @number(ptr %row, i64 1)
  %other = call i64 @number(ptr %row, i64 2)
  %there = getelementptr i8, ptr %windows, i64 %other
  switch i64 %kind, label %run [ i64 -1, label %point  i64 -2, label %move ]
point:
  %window = sub i64 -1, %one
  %address = getelementptr ptr, ptr %operands, i64 %window
  store ptr %there, ptr %address
  br label %check
move:
  %to = getelementptr i8, ptr %windows, i64 %one
  %bytes = call i64 @number(ptr %row, i64 3)
  call void @llvm.memmove.p0.p0.i64(ptr %to, ptr %there, i64 %bytes, i1 false)
  br label %check
run:
  %stage = getelementptr [$STAGE_BYTES x i8], ptr %stages, i64 %kind
  call void @gather_operands(ptr %stage, ptr %buffers, ptr %operands)
  call void @run_stage(ptr %stage, ptr %params, ptr %operands, i64 %one, i64 %other, ptr %scratch)
  br label %check
done:
  ret void
}

; List a stage's buffers in `operands`. The addresses of the windows lie before that, at their negative numbers.
define void @gather_operands(ptr %stage, ptr %buffers, ptr %operands) {
entry:
  %slots = load i64, ptr %stage->slots
  %numbers = load ptr, ptr %stage->buffers
  br label %check
check:
  %slot = phi i64 [ 0, %entry ], [ %slot.next, %fill ]
  %more = icmp slt i64 %slot, %slots
  br i1 %more, label %fill, label %done
fill:
  %number = call i64 @number(ptr %numbers, i64 %slot)
  %is_window = icmp slt i64 %number, 0
  %list = select i1 %is_window, ptr %operands, ptr %buffers
  %buffer = call ptr @operand(ptr %list, i64 %number)
  %at = getelementptr ptr, ptr %operands, i64 %slot
  store ptr %buffer, ptr %at
  %slot.next = add i64 %slot, 1
  br label %check
done:
  ret void
}

; A kernel with `enter` and `leave` is only ever run whole.
define void @run_stage(ptr %stage, ptr %all_params, ptr %operands, i64 %begin, i64 %end, ptr %scratch) {
entry:
  %params_at = load i64, ptr %stage->params_at
  %params = getelementptr i8, ptr %all_params, i64 %params_at
  %program = load ptr, ptr %stage->program
  %kernel = load ptr, ptr %program->entry
  %enter = load ptr, ptr %program->enter
  %plain = icmp eq ptr %enter, null
  br i1 %plain, label %alone, label %between
alone:
  call void %kernel(ptr %params, ptr %operands, i64 %begin, i64 %end, ptr %scratch)
  ret void
between:
  %leave = load ptr, ptr %program->leave
  call void %enter(ptr %params, ptr %operands, i64 %begin, i64 %end, ptr %scratch)
  call void %kernel(ptr %params, ptr %operands, i64 %begin, i64 %end, ptr %scratch)
  call void %leave(ptr %params, ptr %operands, i64 %begin, i64 %end, ptr %scratch)
  ret void
}

; (destination, source), and the place in each at which the copy begins as the parameters. A unit is a byte.
define void @copy_stage(ptr %params, ptr %operands, i64 %begin, i64 %end, ptr %scratch) {
  %destination = call ptr @operand(ptr %operands, i64 0)
  %source = call ptr @operand(ptr %operands, i64 1)
  %destination_at = call i64 @number(ptr %params, i64 0)
  %source_at = call i64 @number(ptr %params, i64 1)
  %to_at = add i64 %destination_at, %begin
  %from_at = add i64 %source_at, %begin
  %to = getelementptr i8, ptr %destination, i64 %to_at
  %from = getelementptr i8, ptr %source, i64 %from_at
  %bytes = sub i64 %end, %begin
  call void @llvm.memcpy.p0.p0.i64(ptr %to, ptr %from, i64 %bytes, i1 false)
  ret void
}
