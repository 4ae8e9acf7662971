; Sharing one command among threads.
;
; The queue's executor leads. It cuts the command's steps into one range for each member of the team, offers the work to
; idle workers, and starts at once. Each member takes chunks from its own range, and then from the others. So a core
; sees the same contiguous data at every launch, yet nobody waits for a worker that is slow to wake, or busy.
;
; Who writes what:
;   queue.command, team, least, most, range.end  the leader, in `plan`, while no worker is on the team
;   queue.home, missing, joined                  the leader, and nobody else reads them
;   range.next                                   the leader in `plan`; then every member, by atomic adds
;   queue.left                                   each worker that accepted an offer, once, when it has finished
;   worker.offer                                 null to a queue: that queue's leader (`recruit`)
;                                                a queue to null: the same leader (`withdraw`)
;                                                a queue to the worker itself: the worker (`take_offer`)
;                                                the worker itself to null: the worker
;
; 1. The plan and the kernel's inputs are published by the compare-and-swap in `recruit`, which pairs with the one in
;    `take_offer`. A worker reads nothing of the queue before its own succeeds, so it does not matter if the offer that
;    it first saw was withdrawn, and made again for a later command.
; 2. Each offer is either accepted or withdrawn, since both swap the same value out. `joined` counts offers less
;    withdrawals, and `left` counts the accepted offers that are finished. Neither is ever reset.
; 3. So once `withdraw` has run and `left` has reached `joined`, no worker is on the team or can join it, and the leader
;    sees all that they wrote. Only then may the command be freed, or the plan written again.
; 4. Each step runs once: the atomic add to `range.next` gives out disjoint chunks. It may be relaxed because chunks
;    pass no data to each other. The leader itself drains every range, so the command ends even if no worker comes.

; Run the steps from `first` on, and note the pace.
define void @share(ptr %queue, ptr %command, i64 %first) {
entry:
  call void @plan(ptr %queue, ptr %command, i64 %first)
  call void @recruit(ptr %queue)
  %home = load i64, ptr %queue->home
  %scratch = load atomic ptr, ptr %queue->thread.scratch acquire, align 8
  %start = call i64 @now()
  %units = call i64 @work(ptr %queue, i64 %home, ptr %scratch, i1 true)
  %end = call i64 @now()
  %elapsed = sub i64 %end, %start
  call void @note_pace(ptr %command, i64 %elapsed, i64 %units)
  call void @withdraw(ptr %queue)
  %joined = load i64, ptr %queue->joined
  call void @await(ptr %queue->left, i64 %joined, ptr %queue->sleeper, i64 $IDLE_SPIN_NS, i64 $FOREVER)
  ret void
}

; Choose the team's size and the limits of a chunk, and cut the ranges.
define void @plan(ptr %queue, ptr %command, i64 %first) {
entry:
  %pool = load ptr, ptr %queue->pool
  %home = call i64 @home_slot(ptr %pool)
  store i64 %home, ptr %queue->home
  store ptr %command, ptr %queue->command

  %all_steps = load i64, ptr %command->steps
  %steps = sub i64 %all_steps, %first
  %size = load i64, ptr %pool->size
  %bound = load double, ptr %command->bound
  %worth.real = fdiv double %bound, $MEMBER_NS
  %worth = call i64 @llvm.fptosi.sat.i64.f64(double %worth.real)
  %possible = call i64 @llvm.smin.i64(i64 %size, i64 %steps)
  %team = call i64 @llvm.smin.i64(i64 %possible, i64 %worth)
  %missing = sub i64 %team, 1
  store i64 %team, ptr %queue->team
  store i64 %missing, ptr %queue->missing

  ; A chunk should take long enough to pay for claiming it. The pace may be out of date, so it has only so much say.
  %share = udiv i64 %steps, %team
  %spare = urem i64 %steps, %team
  %expected = call double @expected_time(ptr %command)
  %all_steps.real = sitofp i64 %all_steps to double
  %step_time = fdiv double %expected, %all_steps.real
  %paying.real = fdiv double $CHUNK_NS, %step_time
  %paying = call i64 @llvm.fptosi.sat.i64.f64(double %paying.real)
  %coarsest = udiv i64 %share, $FEWEST_CHUNKS
  %capped = call i64 @llvm.smin.i64(i64 %paying, i64 %coarsest)
  %least = call i64 @llvm.smax.i64(i64 %capped, i64 1)
  %most = udiv i64 %share, $USUAL_CHUNKS
  store i64 %least, ptr %queue->least
  store i64 %most, ptr %queue->most
  br label %cut
cut:
  %seat = phi i64 [ 0, %entry ], [ %seat.next, %cut ]
  %begin = phi i64 [ %first, %entry ], [ %end, %cut ]
  %longer = icmp slt i64 %seat, %spare
  %extra = zext i1 %longer to i64
  %length = add i64 %share, %extra
  %end = add i64 %begin, %length
  %range = call ptr @range_at(ptr %queue, i64 %seat)
  store i64 %begin, ptr %range->next
  store i64 %end, ptr %range->end
  %seat.next = add i64 %seat, 1
  %more = icmp slt i64 %seat.next, %team
  br i1 %more, label %cut, label %done
done:
  ret void
}

; The slot of the worker whose place the leader takes: the one pinned to the core that it is on, or else the first.
define i64 @home_slot(ptr %pool) {
entry:
  %core = call i64 @current_core()
  %cores = load i64, ptr %pool->cores
  %known = icmp ult i64 %core, %cores
  br i1 %known, label %look, label %unknown
look:
  %slots = load ptr, ptr %pool->slot_of_core
  %at = getelementptr i64, ptr %slots, i64 %core
  %slot = load i64, ptr %at
  ret i64 %slot
unknown:
  ret i64 0
}

define ptr @range_at(ptr %queue, i64 %seat) {
  %ranges = load ptr, ptr %queue->ranges
  %range = getelementptr [$RANGE_BYTES x i8], ptr %ranges, i64 %seat
  ret ptr %range
}

; Offer the work to idle workers, until the team is whole or all have been asked.
define void @recruit(ptr %queue) {
entry:
  %pool = load ptr, ptr %queue->pool
  %size = load i64, ptr %pool->size
  %home = load i64, ptr %queue->home
  br label %check
check:
  %distance = phi i64 [ 1, %entry ], [ %distance.next, %ask ], [ %distance.next, %ring ]
  %missing = load i64, ptr %queue->missing
  %short = icmp sgt i64 %missing, 0
  %unasked = icmp slt i64 %distance, %size
  %more = and i1 %short, %unasked
  br i1 %more, label %ask, label %done
ask:
  %distance.next = add i64 %distance, 1
  %position = add i64 %home, %distance
  %slot = urem i64 %position, %size
  %worker = call ptr @worker_at(ptr %pool, i64 %slot)
  %offered = call i1 @swap_offer(ptr %worker, ptr null, ptr %queue)
  br i1 %offered, label %ring, label %check
ring:
  call void @advance(ptr %worker->thread.doorbell)
  call void @add(ptr %queue->missing, i64 -1)
  call void @add(ptr %queue->joined, i64 1)
  br label %check
done:
  ret void
}

; Take back the offers that no worker has accepted.
define void @withdraw(ptr %queue) {
entry:
  %pool = load ptr, ptr %queue->pool
  %size = load i64, ptr %pool->size
  br label %check
check:
  %slot = phi i64 [ 0, %entry ], [ %slot.next, %ask ], [ %slot.next, %count ]
  %more = icmp slt i64 %slot, %size
  br i1 %more, label %ask, label %done
ask:
  %slot.next = add i64 %slot, 1
  %worker = call ptr @worker_at(ptr %pool, i64 %slot)
  %withdrawn = call i1 @swap_offer(ptr %worker, ptr %queue, ptr null)
  br i1 %withdrawn, label %count, label %check
count:
  call void @add(ptr %queue->joined, i64 -1)
  br label %check
done:
  ret void
}

; A worker's turn in `serve`: accept an offer if there is one, and help. While it does, its offer is its own address.
define i1 @take_offer(ptr %worker) {
entry:
  %queue = load atomic ptr, ptr %worker->offer seq_cst, align 8
  %none = icmp eq ptr %queue, null
  br i1 %none, label %nothing, label %accept
accept:
  %accepted = call i1 @swap_offer(ptr %worker, ptr %queue, ptr %worker)
  br i1 %accepted, label %help, label %nothing
help:
  %slot = load i64, ptr %worker->slot
  %scratch = load atomic ptr, ptr %worker->thread.scratch acquire, align 8
  call i64 @work(ptr %queue, i64 %slot, ptr %scratch, i1 false)
  store atomic ptr null, ptr %worker->offer release, align 8
  call void @advance(ptr %queue->left)  ; pairs with the wait in `share`
  ret i1 true
nothing:
  ret i1 false
}

; Compare and swap, looking first so that a hopeless attempt does not take the cache line from its owner.
define i1 @swap_offer(ptr %worker, ptr %old, ptr %new) {
entry:
  %seen = load atomic ptr, ptr %worker->offer monotonic, align 8
  %hopeful = icmp eq ptr %seen, %old
  br i1 %hopeful, label %swap, label %hopeless
swap:
  %outcome = cmpxchg ptr %worker->offer, ptr %old, ptr %new seq_cst seq_cst
  %swapped = extractvalue { ptr, i1 } %outcome, 1
  ret i1 %swapped
hopeless:
  ret i1 false
}

; Drain every range, beginning with the member's own. Returns how many units this thread ran.
define i64 @work(ptr %queue, i64 %slot, ptr %scratch, i1 %leads) {
entry:
  %team = load i64, ptr %queue->team
  %command = load ptr, ptr %queue->command
  call void @enter(ptr %command, ptr %scratch)
  br label %drain
drain:
  %turn = phi i64 [ 0, %entry ], [ %turn.next, %drain ]
  %units = phi i64 [ 0, %entry ], [ %units.next, %drain ]
  %position = add i64 %slot, %turn
  %seat = urem i64 %position, %team
  %range = call ptr @range_at(ptr %queue, i64 %seat)
  %ran = call i64 @drain(ptr %queue, ptr %range, ptr %scratch, i1 %leads)
  %units.next = add i64 %units, %ran
  %turn.next = add i64 %turn, 1
  %more = icmp slt i64 %turn.next, %team
  br i1 %more, label %drain, label %done
done:
  call void @leave(ptr %command, ptr %scratch)
  ret i64 %units.next
}

; Run chunks of one range until it is empty. They shrink towards its end, so that the members finish together.
define i64 @drain(ptr %queue, ptr %range, ptr %scratch, i1 %leads) {
entry:
  %command = load ptr, ptr %queue->command
  %least = load i64, ptr %queue->least
  %most = load i64, ptr %queue->most
  %end = load i64, ptr %range->end
  br label %look
look:
  %units = phi i64 [ 0, %entry ], [ %units.next, %run ], [ %units.next, %recruit ]
  %seen = load atomic i64, ptr %range->next monotonic, align 8
  %left = sub i64 %end, %seen
  %empty = icmp sle i64 %left, 0
  br i1 %empty, label %done, label %claim
claim:
  %quarter = lshr i64 %left, 2
  %capped = call i64 @llvm.smin.i64(i64 %quarter, i64 %most)
  %size = call i64 @llvm.smax.i64(i64 %capped, i64 %least)
  %from = atomicrmw add ptr %range->next, i64 %size monotonic
  %beaten = icmp sge i64 %from, %end
  br i1 %beaten, label %done, label %run
run:
  %beyond = add i64 %from, %size
  %to = call i64 @llvm.smin.i64(i64 %beyond, i64 %end)
  %ran = call i64 @run_steps(ptr %command, i64 %from, i64 %to, ptr %scratch)
  %units.next = add i64 %units, %ran
  br i1 %leads, label %recruit, label %look
recruit:  ; workers that were busy with another queue may be free by now
  call void @recruit(ptr %queue)
  br label %look
done:
  ret i64 %units
}

; Add to a word that only one thread uses.
define void @add(ptr %word, i64 %amount) {
  %old = load i64, ptr %word
  %new = add i64 %old, %amount
  store i64 %new, ptr %word
  ret void
}
