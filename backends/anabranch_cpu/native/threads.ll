; The lives of runners and workers. They start when first needed, and again after they were dismissed.
;
; Any thread may dismiss them, before a fork, while another submits. The order of the locks is the queue's latch, then
; the pool's, then a counter's. The queue's is held to submit, or to start or dismiss its runner, and the pool's to
; start or dismiss workers. Runners and workers take neither, nor the GIL, so a thread that holds those may wait for
; them.
;
; Who writes what. A thread's "controller" is whoever holds the latch for starting and dismissing it.
;   thread.alive      the controller sets it, and clears it if the start fails; the thread clears it as its last act
;   thread.dismissed  the controller
;   thread.doorbell   whoever has given the thread work, or has dismissed it
;   thread.id         the thread. Python reads it after a dismissal.
;   thread.scratch    Python, under the lock of the `ThreadPool`
;   pool.runners      atomically, under a queue's latch; an increase is under the pool's latch as well
;
; 1. No work is missed. A producer publishes (a command's link, an offer, or `dismissed`) and then advances the
;    doorbell. `serve` reads the doorbell, then looks for work, and then waits for one ring more than it read. If that
;    read saw the producer's ring, the look sees what was published. If it did not, that ring ends the wait.
; 2. A thread ends only within `dismiss`, whose acquire of `alive` pairs with the release in `serve`. So `alive` is
;    stable for a controller, and a thread sees all that its predecessor wrote, through the latch and its own creation.
; 3. A queue that has unfinished commands has a runner: `submit` calls `staff` first, and `dismiss_runner` requires an
;    idle queue, both under the queue's latch. Likewise a queue that leads a team is counted in `runners`.
; 4. Workers are dismissed only while `runners` is 0, so never while there are offers. The pool's latch orders that test
;    against each increase, and `staff` starts them again. A stale count can only be too high, which leaves them alive.
; 5. `scratch` is replaced while threads run, by a plain store of one aligned word, so the acquire loads of it have no
;    release to pair with. They rely on that store being indivisible. Either value serves a kernel that is already
;    queued, since old blocks are kept. A kernel that needs the new block is submitted after the store, and the release
;    that hands over its command or its offer publishes the store too.

declare i64 @PyThread_start_new_thread(ptr, ptr)
declare i64 @PyThread_get_thread_native_id()

; Make sure that the queue has its runner and the pool its workers. A worker that cannot start is not missed.
define i1 @staff(ptr %queue) {
entry:
  %alive = load atomic i64, ptr %queue->thread.alive acquire, align 8
  %staffed = icmp ne i64 %alive, 0
  br i1 %staffed, label %done, label %runner
runner:
  %started = call i1 @start(ptr %queue->thread, ptr @run_queue, ptr %queue)
  br i1 %started, label %count, label %failed
count:
  %pool = load ptr, ptr %queue->pool
  call void @latch(ptr %pool->latch)
  atomicrmw add ptr %pool->runners, i64 1 monotonic
  call void @each_worker(ptr %pool, ptr @start_worker)
  call void @unlatch(ptr %pool->latch)
  br label %done
done:
  ret i1 true
failed:
  ret i1 false
}

; End the queue's runner, if its work is done, and say whether it was.
define i64 @dismiss_runner(ptr %queue) {
entry:
  call void @latch(ptr %queue->latch)
  %idle = call i1 @is_idle(ptr %queue)
  br i1 %idle, label %tidy, label %done
tidy:
  call void @reclaim(ptr %queue)
  %alive = load atomic i64, ptr %queue->thread.alive acquire, align 8
  %staffed = icmp ne i64 %alive, 0
  br i1 %staffed, label %dismiss, label %done
dismiss:
  call void @dismiss(ptr %queue->thread)
  %pool = load ptr, ptr %queue->pool
  atomicrmw sub ptr %pool->runners, i64 1 monotonic
  br label %done
done:
  call void @unlatch(ptr %queue->latch)
  %result = zext i1 %idle to i64
  ret i64 %result
}

; End the workers, if no runner is left to give them work, and say whether that was so.
define i64 @dismiss_workers(ptr %pool) {
entry:
  call void @latch(ptr %pool->latch)
  %runners = load atomic i64, ptr %pool->runners monotonic, align 8
  %unused = icmp eq i64 %runners, 0
  br i1 %unused, label %dismiss, label %done
dismiss:
  call void @each_worker(ptr %pool, ptr @dismiss_worker)
  br label %done
done:
  call void @unlatch(ptr %pool->latch)
  %result = zext i1 %unused to i64
  ret i64 %result
}

define void @each_worker(ptr %pool, ptr %action) {
entry:
  %first = load i64, ptr %pool->first_worker
  %size = load i64, ptr %pool->size
  br label %check
check:
  %slot = phi i64 [ %first, %entry ], [ %slot.next, %act ]
  %more = icmp slt i64 %slot, %size
  br i1 %more, label %act, label %done
act:
  %worker = call ptr @worker_at(ptr %pool, i64 %slot)
  call void %action(ptr %worker)
  %slot.next = add i64 %slot, 1
  br label %check
done:
  ret void
}

define ptr @worker_at(ptr %pool, i64 %slot) {
  %workers = load ptr, ptr %pool->workers
  %worker = getelementptr [$WORKER_BYTES x i8], ptr %workers, i64 %slot
  ret ptr %worker
}

define void @start_worker(ptr %worker) {
  call i1 @start(ptr %worker->thread, ptr @run_worker, ptr %worker)
  ret void
}

define void @dismiss_worker(ptr %worker) {
  call void @dismiss(ptr %worker->thread)
  ret void
}

; Start the thread unless it is alive, and say whether it is then alive.
define i1 @start(ptr %thread, ptr %function, ptr %argument) {
entry:
  %was = atomicrmw xchg ptr %thread->alive, i64 1 seq_cst
  %dead = icmp eq i64 %was, 0
  br i1 %dead, label %spawn, label %done
spawn:
  store atomic i64 0, ptr %thread->dismissed seq_cst, align 8
  %ident = call i64 @PyThread_start_new_thread(ptr %function, ptr %argument)
  %low = trunc i64 %ident to i32  ; a C long may have 32 bits
  %refused = icmp eq i32 %low, -1
  br i1 %refused, label %failed, label %done
failed:
  store atomic i64 0, ptr %thread->alive seq_cst, align 8
  ret i1 false
done:
  ret i1 true
}

; Tell a thread that has no work to end, and wait until it has.
define void @dismiss(ptr %thread) {
entry:
  store atomic i64 1, ptr %thread->dismissed seq_cst, align 8
  call void @advance(ptr %thread->doorbell)
  br label %check
check:
  %alive = load atomic i64, ptr %thread->alive acquire, align 8
  %gone = icmp eq i64 %alive, 0
  br i1 %gone, label %done, label %yield
yield:
  call void @yield_core()
  br label %check
done:
  ret void
}

; A thread's whole life: call `step` until it finds nothing to do, then wait for the doorbell, until dismissed.
define void @serve(ptr %thread, ptr %step, ptr %argument) {
entry:
  call void @set_float_mode(i64 0)  ; a new thread may have its creator's
  %id = call i64 @PyThread_get_thread_native_id()
  store i64 %id, ptr %thread->id
  br label %look
look:
  %rings = load atomic i64, ptr %thread->doorbell.value seq_cst, align 8  ; before the look, or a ring could be missed
  %worked = call i1 %step(ptr %argument)
  br i1 %worked, label %look, label %idle
idle:
  %dismissed = load atomic i64, ptr %thread->dismissed seq_cst, align 8
  %stays = icmp eq i64 %dismissed, 0
  br i1 %stays, label %wait, label %leave
wait:
  %ring = add i64 %rings, 1
  call void @await(ptr %thread->doorbell, i64 %ring, ptr %thread->sleeper, i64 $IDLE_SPIN_NS, i64 $FOREVER)
  br label %look
leave:
  store atomic i64 0, ptr %thread->alive release, align 8  ; pairs with `dismiss`
  ret void
}

define void @run_queue(ptr %queue) {
  call void @serve(ptr %queue->thread, ptr @run_next_command, ptr %queue)
  ret void
}

define void @run_worker(ptr %worker) {
entry:
  %mask = load ptr, ptr %worker->mask
  %free = icmp eq ptr %mask, null
  br i1 %free, label %serve, label %pin
pin:
  %bytes = load i64, ptr %worker->mask_bytes
  call void @pin_thread(ptr %mask, i64 %bytes)
  br label %serve
serve:
  call void @serve(ptr %worker->thread, ptr @take_offer, ptr %worker)
  ret void
}
