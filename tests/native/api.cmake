# Messages, callbacks and averages with the engine elsewhere. `core.rest` runs them with the engine in a thread.
foreach(engine node dpu)
  core_test(${engine}.messages 120 "Hosts/SendAndReceive.*/0:MessageStalls.*:Callbacks.*:Interrupts.*:Averages.*:NativeReport.*" ${on_${engine}})
endforeach()
