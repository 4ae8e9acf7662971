; The calls on the path of every launch, as CPython builtins (METH_FASTCALL), which cost a tenth of a ctypes call.
; They use only functions of the stable ABI, and keep any GIL. Their callers pass the right number of arguments.
;
; No invariant of the other files relies on the GIL. A new command belongs to its thread until it is submitted, and is
; built before the queue's latch is taken, so no Python code runs under the latch.

declare ptr @PyBool_FromLong(i64)
declare void @PyBuffer_Release(ptr)
declare ptr @PyBytes_AsString(ptr)
declare i64 @PyBytes_Size(ptr)
declare ptr @PyErr_Occurred()
declare i64 @PyLong_AsUnsignedLongLongMask(ptr)
declare ptr @PyLong_FromVoidPtr(ptr)
declare ptr @PyMem_RawMalloc(i64)
declare i32 @PyObject_GetBuffer(ptr, ptr, i32)
declare ptr @PySequence_GetItem(ptr, i64)
declare i64 @PySequence_Size(ptr)
declare void @Py_DecRef(ptr)

; launch(program, grid, buffers, params, queue) -> whether there were memory and a thread for it
; With a sixth argument it is run at once or not at all, and the answer says which.
define ptr @builtin_launch(ptr %self, ptr %args, i64 %count) {
entry:
  %queue = call ptr @address_argument(ptr %args, i64 4)
  %command = call ptr @new_command(ptr %args)
  %failed = icmp eq ptr %command, null
  br i1 %failed, label %refuse, label %submit
submit:
  %may_wait = icmp eq i64 %count, 5
  call void @latch(ptr %queue->latch)
  %submitted = call i1 @submit_in_default_mode(ptr %queue, ptr %command, i1 %may_wait)
  call void @unlatch(ptr %queue->latch)
  %flag = zext i1 %submitted to i64
  %answer = call ptr @PyBool_FromLong(i64 %flag)
  ret ptr %answer
refuse:
  %refusal = call ptr @refusal()
  ret ptr %refusal
}

; record(program, grid, buffers, params) -> the address of a command that the caller frees, or False
define ptr @builtin_record(ptr %self, ptr %args, i64 %count) {
entry:
  %command = call ptr @new_command(ptr %args)
  %failed = icmp eq ptr %command, null
  br i1 %failed, label %refuse, label %answer
answer:
  %address = call ptr @PyLong_FromVoidPtr(ptr %command)
  ret ptr %address
refuse:
  %refusal = call ptr @refusal()
  ret ptr %refusal
}

; reached(counter, target) -> bool
define ptr @builtin_reached(ptr %self, ptr %args, i64 %count) {
  %counter = call ptr @address_argument(ptr %args, i64 0)
  %object = call ptr @operand(ptr %args, i64 1)
  %target = call i64 @PyLong_AsUnsignedLongLongMask(ptr %object)
  %reached = call i1 @reached(ptr %counter, i64 %target)
  %flag = zext i1 %reached to i64
  %answer = call ptr @PyBool_FromLong(i64 %flag)
  ret ptr %answer
}

; idle(queue) -> bool. The core calls a queue from one thread at a time, so `submitted` needs no latch.
define ptr @builtin_idle(ptr %self, ptr %args, i64 %count) {
  %queue = call ptr @address_argument(ptr %args, i64 0)
  %idle = call i1 @is_idle(ptr %queue)
  %flag = zext i1 %idle to i64
  %answer = call ptr @PyBool_FromLong(i64 %flag)
  ret ptr %answer
}

; address(contiguous bytes, which may be read-only) -> int
define ptr @builtin_address(ptr %self, ptr %args, i64 %count) {
entry:
  %view = alloca [11 x ptr]  ; a Py_buffer, which begins with the address
  %object = call ptr @operand(ptr %args, i64 0)
  %status = call i32 @PyObject_GetBuffer(ptr %object, ptr %view, i32 0)
  %got = icmp eq i32 %status, 0
  br i1 %got, label %answer, label %raise
answer:
  %start = load ptr, ptr %view
  call void @PyBuffer_Release(ptr %view)
  %address = call ptr @PyLong_FromVoidPtr(ptr %start)
  ret ptr %address
raise:
  ret ptr null
}

; A command for the arguments (program, grid, buffers, params), or null. One block holds it, its buffers and its params.
define ptr @new_command(ptr %args) {
entry:
  %program = call ptr @address_argument(ptr %args, i64 0)
  %grid = call ptr @operand(ptr %args, i64 1)
  %buffers = call ptr @operand(ptr %args, i64 2)
  %params = call ptr @operand(ptr %args, i64 3)
  %slots = call i64 @PySequence_Size(ptr %buffers)
  %params_bytes = call i64 @PyBytes_Size(ptr %params)
  %signs = or i64 %slots, %params_bytes
  %mistyped = icmp slt i64 %signs, 0
  br i1 %mistyped, label %failed, label %allocate
allocate:
  %buffers_bytes = shl i64 %slots, 3
  %params_at = add i64 %buffers_bytes, $COMMAND_BYTES
  %bytes = add i64 %params_at, %params_bytes
  %command = call ptr @PyMem_RawMalloc(i64 %bytes)
  %no_room = icmp eq ptr %command, null
  br i1 %no_room, label %failed, label %fill
fill:
  %copy = getelementptr i8, ptr %command, i64 %params_at
  %original = call ptr @PyBytes_AsString(ptr %params)
  call void @llvm.memcpy.p0.p0.i64(ptr %copy, ptr %original, i64 %params_bytes, i1 false)
  store ptr null, ptr %command->next
  store ptr %program, ptr %command->program
  store ptr %copy, ptr %command->params
  call void @measure(ptr %command, ptr %program, ptr %grid)
  br label %check
check:
  %slot = phi i64 [ 0, %fill ], [ %slot.next, %buffer ]
  %more = icmp slt i64 %slot, %slots
  br i1 %more, label %buffer, label %verify
buffer:
  %address = call i64 @integer_item(ptr %buffers, i64 %slot)
  %at = getelementptr i64, ptr %command->buffers, i64 %slot
  store i64 %address, ptr %at
  %slot.next = add i64 %slot, 1
  br label %check
verify:
  %error = call ptr @PyErr_Occurred()
  %sound = icmp eq ptr %error, null
  br i1 %sound, label %done, label %discard
discard:
  call void @PyMem_RawFree(ptr %command)
  br label %failed
done:
  ret ptr %command
failed:
  ret ptr null
}

; Fill in how many units and steps the grid is, and the most time that they take.
define void @measure(ptr %command, ptr %program, ptr %grid) {
entry:
  %axes = call i64 @PySequence_Size(ptr %grid)
  br label %axis
axis:
  %index = phi i64 [ 0, %entry ], [ %index.next, %axis ]
  %item_rows = phi i64 [ 1, %entry ], [ %items, %axis ]
  %extent = call i64 @integer_item(ptr %grid, i64 %index)
  %items = mul i64 %item_rows, %extent
  %index.next = add i64 %index, 1
  %more = icmp slt i64 %index.next, %axes
  br i1 %more, label %axis, label %divide
divide:
  %group_rows = load i64, ptr %program->group_rows
  %group_columns = load i64, ptr %program->group_columns
  %cost = call double @unit_cost(ptr %command, ptr %program)
  %rows = udiv i64 %item_rows, %group_rows
  %row_units = udiv i64 %extent, %group_columns
  %long_granule = load i64, ptr %program->granule
  %short_granule = load i64, ptr %program->short_granule
  %short = icmp slt i64 %row_units, %long_granule
  %granule = select i1 %short, i64 %short_granule, i64 %long_granule
  %last_unit = sub i64 %row_units, 1
  %last_step = udiv i64 %last_unit, %granule
  %row_steps = add i64 %last_step, 1
  %units = mul i64 %rows, %row_units
  %steps = mul i64 %rows, %row_steps
  %units.real = sitofp i64 %units to double
  %bound = fmul double %units.real, %cost
  store i64 %granule, ptr %command->granule
  store i64 %row_units, ptr %command->row_units
  store i64 %row_steps, ptr %command->row_steps
  store i64 %units, ptr %command->units
  store i64 %steps, ptr %command->steps
  store double %bound, ptr %command->bound
  ret void
}

define double @unit_cost(ptr %command, ptr %program) {
entry:
  %function = load ptr, ptr %program->cost_function
  %fixed = icmp eq ptr %function, null
  br i1 %fixed, label %look, label %ask
look:
  %cost = load double, ptr %program->cost
  ret double %cost
ask:
  %params = load ptr, ptr %command->params
  call void %function(ptr %params, ptr %command->bound)
  %answer = load double, ptr %command->bound
  ret double %answer
}

; What a builtin returns when it has no command: the pending exception, or else False.
define ptr @refusal() {
entry:
  %error = call ptr @PyErr_Occurred()
  %none = icmp eq ptr %error, null
  br i1 %none, label %answer, label %raise
answer:
  %no = call ptr @PyBool_FromLong(i64 0)
  ret ptr %no
raise:
  ret ptr null
}

define ptr @address_argument(ptr %args, i64 %index) {
  %object = call ptr @operand(ptr %args, i64 %index)
  %number = call i64 @PyLong_AsUnsignedLongLongMask(ptr %object)
  %address = inttoptr i64 %number to ptr
  ret ptr %address
}

; On failure these calls set an exception and pass null on, which `new_command` notices at its end.
define i64 @integer_item(ptr %sequence, i64 %index) {
  %item = call ptr @PySequence_GetItem(ptr %sequence, i64 %index)
  %number = call i64 @PyLong_AsUnsignedLongLongMask(ptr %item)
  call void @Py_DecRef(ptr %item)
  ret i64 %number
}
