// These point into the library's memory. Read them before the handler returns, or before the next call that gives one.
#nullable enable
#pragma warning disable CS0649 // the library fills the fields
using System;

namespace Tickmesh
{
    internal readonly unsafe struct Slice
    {
        private readonly void* data;
        private readonly UIntPtr count;

        public ReadOnlySpan<T> As<T>() where T : unmanaged => new ReadOnlySpan<T>(data, (int)count);

        public override string ToString() => System.Text.Encoding.UTF8.GetString(As<byte>());
    }

    /// <summary>The static data of the player's zone.</summary>
    public readonly struct Setup
    {
        public readonly long TickNanos;
        private readonly Slice zone, level, options;

        public string Zone => zone.ToString();
        public ReadOnlySpan<byte> Level => level.As<byte>();
        public ReadOnlySpan<byte> Options => options.As<byte>();
    }

    /// <summary>The names in a client's status.</summary>
    public readonly struct Details
    {
        private readonly IntPtr match, game, version, mode, team, node, gateway, reason, detail;
        private readonly Slice waitingFor;

        public string Match => Native.String(match);
        public string Game => Native.String(game);
        public string Version => Native.String(version);
        public string Mode => Native.String(mode);
        public string Team => Native.String(team);
        public string Node => Native.String(node);
        public string Gateway => Native.String(gateway);
        public string Reason => Native.String(reason);
        public string Detail => Native.String(detail);
        public ReadOnlySpan<ushort> WaitingFor => waitingFor.As<ushort>();
    }

    /// <summary>A key event, or a cosmetic one if Seq is 0. Only its strings allocate.</summary>
    public readonly struct GameEvent
    {
        public readonly ulong Seq;
        public readonly ushort Seat;
        private readonly byte isPrivate;
        private readonly IntPtr kind, player, zone, team, reason, detail;
        private readonly Slice data;

        public bool IsPrivate => isPrivate != 0;
        public ReadOnlySpan<byte> KindUtf8 => Native.Utf8(kind);
        public string Kind => Native.String(kind);
        public string Player => Native.String(player);
        public string Zone => Native.String(zone);
        public string Team => Native.String(team);
        public string Reason => Native.String(reason);
        public string Detail => Native.String(detail);
        public ReadOnlySpan<byte> Data => data.As<byte>();
    }

    public readonly struct Join
    {
        public readonly ushort Seat;
        public readonly uint Visitor;
        private readonly Slice player, team, data;

        public string Player => player.ToString();
        public string Team => team.ToString();
        public ReadOnlySpan<byte> Data => data.As<byte>();
    }

    public readonly struct PlayerInput
    {
        public readonly ushort Seat;
        public readonly Controls Controls;
    }

    public readonly struct Command
    {
        public readonly ushort Seat;
        private readonly byte key;
        public readonly byte Rewind;
        private readonly Slice data;

        public bool IsKey => key != 0;
        public ReadOnlySpan<byte> Data => data.As<byte>();
    }

    /// <summary>All that the players did in one tick of a relay match.</summary>
    public readonly struct Step
    {
        private readonly byte ending;
        private readonly Slice leaves, joins, inputs, commands, disconnects, reconnects;

        public bool Ending => ending != 0;
        public ReadOnlySpan<ushort> Leaves => leaves.As<ushort>();
        public ReadOnlySpan<Join> Joins => joins.As<Join>();
        public ReadOnlySpan<PlayerInput> Inputs => inputs.As<PlayerInput>();
        public ReadOnlySpan<Command> Commands => commands.As<Command>();
        public ReadOnlySpan<ushort> Disconnects => disconnects.As<ushort>();
        public ReadOnlySpan<ushort> Reconnects => reconnects.As<ushort>();
    }
}
