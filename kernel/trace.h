/* SPDX-License-Identifier: GPL-2.0 */
#undef TRACE_SYSTEM
#define TRACE_SYSTEM strix_rdma

#if !defined(STRIX_TRACE_H) || defined(TRACE_HEADER_MULTI_READ)
#define STRIX_TRACE_H

#include <linux/tracepoint.h>

DECLARE_EVENT_CLASS(strix_frame,
		    TP_PROTO(u32 lane, u32 kind, u32 length),
		    TP_ARGS(lane, kind, length),
		    TP_STRUCT__entry(__field(u32, lane)
				     __field(u32, kind)
				     __field(u32, length)),
		    TP_fast_assign(__entry->lane = lane;
				   __entry->kind = kind;
				   __entry->length = length;),
		    TP_printk("lane=%u %s length=%u", __entry->lane,
			      __print_symbolic(__entry->kind, { 0, "header" }, { 1, "data" },
					       { 2, "damaged" }),
			      __entry->length));

DEFINE_EVENT(strix_frame, strix_frame_sent,
	     TP_PROTO(u32 lane, u32 kind, u32 length),
	     TP_ARGS(lane, kind, length));

DEFINE_EVENT(strix_frame, strix_frame_received,
	     TP_PROTO(u32 lane, u32 kind, u32 length),
	     TP_ARGS(lane, kind, length));

TRACE_EVENT(strix_link_state,
	    TP_PROTO(const char *link, const char *state),
	    TP_ARGS(link, state),
	    TP_STRUCT__entry(__string(link, link)
			     __string(state, state)),
	    TP_fast_assign(__assign_str(link);
			   __assign_str(state);),
	    TP_printk("%s %s", __get_str(link), __get_str(state)));

TRACE_EVENT(strix_session,
	    TP_PROTO(u32 tag, bool running),
	    TP_ARGS(tag, running),
	    TP_STRUCT__entry(__field(u32, tag)
			     __field(bool, running)),
	    TP_fast_assign(__entry->tag = tag;
			   __entry->running = running;),
	    TP_printk("%#x %s", __entry->tag, __entry->running ? "begins" : "ends"));

TRACE_EVENT(strix_qp_state,
	    TP_PROTO(u32 qpn, u32 from, u32 to),
	    TP_ARGS(qpn, from, to),
	    TP_STRUCT__entry(__field(u32, qpn)
			     __field(u32, from)
			     __field(u32, to)),
	    TP_fast_assign(__entry->qpn = qpn;
			   __entry->from = from;
			   __entry->to = to;),
	    TP_printk("qpn=%u %u -> %u", __entry->qpn, __entry->from, __entry->to));

TRACE_EVENT(strix_completion,
	    TP_PROTO(u32 qpn, u32 opcode, u32 status, u32 length),
	    TP_ARGS(qpn, opcode, status, length),
	    TP_STRUCT__entry(__field(u32, qpn)
			     __field(u32, opcode)
			     __field(u32, status)
			     __field(u32, length)),
	    TP_fast_assign(__entry->qpn = qpn;
			   __entry->opcode = opcode;
			   __entry->status = status;
			   __entry->length = length;),
	    TP_printk("qpn=%u opcode=%u status=%u length=%u", __entry->qpn, __entry->opcode,
		      __entry->status, __entry->length));

#endif

#undef TRACE_INCLUDE_PATH
#define TRACE_INCLUDE_PATH .
#undef TRACE_INCLUDE_FILE
#define TRACE_INCLUDE_FILE trace
#include <trace/define_trace.h>
